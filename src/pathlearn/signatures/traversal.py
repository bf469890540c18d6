"""The order in which the kernels visit the prefix tree of words: depth first.

A *traversal* is an int32 table with a row (level, term, letter, is_subtrees) for each node, with
levels from 0. A node is one word, or with ``is_subtrees`` all the descendants of the previous word
that have no letter below ``letter``; ``term`` is then its first child.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from pathlearn.runtime.arrays import Array
from pathlearn.runtime.jit import compile_inline
from pathlearn.signatures.words import END_OF_WORD, count_terms

LEVEL, TERM, LETTER, IS_SUBTREES = range(4)


def build_traversal(channels: int, prefix_length: int, leading_only: bool) -> Array:
    """The words of up to ``prefix_length`` letters, each of the longest with its subtrees."""
    codes = min_letters = np.zeros(1, np.int64)
    blocks, sort_keys = [], []
    for level in range(prefix_length + 1):
        first_term = count_terms(channels, level)
        if level == prefix_length:
            columns = level, first_term + codes * channels, min_letters, 1
            sort_keys.append(codes)
        else:
            parents, letters = np.nonzero(np.arange(channels) >= min_letters[:, None])
            codes = codes[parents] * channels + letters
            min_letters = letters if leading_only and level == 0 else min_letters[parents]
            columns = level, first_term + codes, letters, 0
            sort_keys.append(codes * channels ** (prefix_length - level - 1))
        blocks.append(np.column_stack(np.broadcast_arrays(*columns)))
    return np.vstack(blocks)[np.concatenate(sort_keys).argsort(kind="stable")].astype(np.int32)


class WordTree(NamedTuple):
    """Chosen words and their prefixes, whose terms are numbered in the order of the traversal."""

    channels: tuple[int, ...]  # Those that the words use; the traversal's letters index them.
    nodes: tuple[tuple[int, int, int, int], ...]
    outputs: tuple[int, ...]  # The term of each chosen word.
    depth: int


@lru_cache(maxsize=32)
def get_word_tree(letters: tuple[int, ...]) -> WordTree:
    """``letters`` is the result of `encode_words`."""
    ends = [index for index, letter in enumerate(letters) if letter == END_OF_WORD]
    words = [letters[start + 1 : end] for start, end in zip([-1, *ends], ends, strict=False)]
    channels = tuple(sorted(set(letters) - {END_OF_WORD}))
    channel_indices = {channel: index for index, channel in enumerate(channels)}
    prefixes = sorted({word[:stop] for word in words for stop in range(1, len(word) + 1)})
    terms = {prefix: term for term, prefix in enumerate(prefixes)}
    nodes = tuple(
        (len(word) - 1, term, channel_indices[word[-1]], 0) for word, term in terms.items()
    )
    return WordTree(channels, nodes, tuple(map(terms.__getitem__, words)), max(map(len, words)))


@compile_inline
def list_marked_words(marks: Array, channels: int, depth: int, out: Array) -> int:
    """Write the traversal of the marked terms, whose prefixes are marked too, and unmark them.

    Returns the number of nodes, which may exceed the capacity of ``out``.
    """
    count = level = term = 0
    while level >= 0:
        if marks[term]:
            marks[term] = False
            if count < len(out):
                out[count, LEVEL], out[count, TERM] = level, term
                out[count, LETTER], out[count, IS_SUBTREES] = term % channels, 0
            count += 1
            if level + 1 < depth:
                level, term = level + 1, (term + 1) * channels
                continue
        while level >= 0 and term % channels == channels - 1:
            level, term = level - 1, term // channels - 1
        term += 1
    return count
