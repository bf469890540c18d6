"""Count and index the terms of a signature.

A word's *code* is its index within its level: its letters, read as digits in base ``channels``.
"""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np

from pathlearn.data.checks import check_integer
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array

MAX_DEPTH = 64
END_OF_WORD = -1


def check_depth(depth: object) -> int:
    """``depth`` as an ``int`` from 1 to ``MAX_DEPTH``."""
    value = check_integer(depth, "depth")
    if value > MAX_DEPTH:
        raise InputError(f"depth={value} exceeds the limit of {MAX_DEPTH}. Lower depth.")
    return value


def count_terms(channels: int, depth: int) -> int:
    """``channels + channels^2 + ... + channels^depth``."""
    channels, depth = int(channels), int(depth)
    return depth if channels == 1 else channels * (channels**depth - 1) // (channels - 1)


def decode_words(codes: Array, channels: int, level: int) -> Array:
    """The letters (words, level) of the words of length ``level`` that have ``codes``."""
    letters: Array = codes[:, None] // channels ** np.arange(level)[::-1] % channels
    return letters


def encode_words(words: Any, depth: int, channels: int, names: Sequence[str] = ()) -> list[int]:
    """The channel indices of each of ``words``, followed by ``END_OF_WORD``."""
    if isinstance(words, str) or not hasattr(words, "__len__") or len(words) == 0:
        raise InputError(f"words must be a list of tuples, such as [(0,), (0, 1)], not {words!r}.")
    letters: list[int] = []
    for word in words:
        word = (word,) if isinstance(word, (str, int, Integral)) else word
        if not 1 <= len(word) <= depth:
            raise InputError(f"The word {word} must have from 1 to depth={depth} letters.")
        for letter in word:
            index = names.index(letter) if isinstance(letter, str) and letter in names else letter
            if not isinstance(index, (int, Integral)) or not 0 <= int(index) < channels:
                raise InputError(
                    f"The word {word} has the unknown letter {letter!r}. Use an index from 0 to "
                    f"{channels - 1}, with any added time first, or a name in {tuple(names)}."
                )
            letters.append(int(index))
        letters.append(END_OF_WORD)
    return letters
