"""Labels for the terms of signatures and log-signatures."""

from collections.abc import Sequence
from itertools import product
from numbers import Integral

import numpy as np

from pathlearn.data.checks import check_choice, check_integer
from pathlearn.errors import InputError
from pathlearn.runtime.memory import require_memory
from pathlearn.signatures.lyndon import compute_suffix_lengths, get_lyndon_codes
from pathlearn.signatures.power_series import LOG_TRANSFORMS, Basis, count_log_terms
from pathlearn.signatures.words import check_depth, count_terms, decode_words

type Channels = int | Sequence[str]

_BYTES_PER_LABEL = 100


def resolve_channel_names(channels: Channels) -> tuple[str, ...]:
    """The names, or "0", "1", ... for a count."""
    if isinstance(channels, (Integral, int, float)):
        return tuple(map(str, range(check_integer(channels, "channels"))))
    names = tuple(map(str, channels))
    if not names or len(set(names)) < len(names):
        raise InputError(f"channels must be a count or unique names, not {channels!r}.")
    return names


def signature_size(channels: int, depth: int, *, basis: Basis | None = None) -> int:
    """The number of terms of a signature, or of a log-signature in ``basis``."""
    channels, depth = check_integer(channels, "channels"), check_depth(depth)
    if basis is None:
        return count_terms(channels, depth)
    check_choice(basis, "basis", LOG_TRANSFORMS)
    return count_log_terms(channels, depth, basis)


def signature_labels(channels: Channels, depth: int, *, basis: Basis | None = None) -> list[str]:
    """A label for each term of a signature, or of a log-signature in ``basis``.

    Examples
    --------
    >>> signature_labels(["t", "x"], 2)
    ['S(t)', 'S(x)', 'S(t,t)', 'S(t,x)', 'S(x,t)', 'S(x,x)']
    >>> signature_labels(["t", "x"], 3, basis="brackets")
    ['[t]', '[x]', '[t,x]', '[t,[t,x]]', '[[t,x],x]']
    """
    names = resolve_channel_names(channels)
    label_count = min(signature_size(len(names), depth, basis=basis), 10**30)
    require_memory(_BYTES_PER_LABEL * label_count, f"{label_count:,} labels", "Lower depth.")
    levels = range(1, depth + 1)
    if basis == "brackets":
        return _format_brackets(names, depth)
    if basis == "words":
        labels = []
        for level in levels:
            words = decode_words(get_lyndon_codes(len(names), level), len(names), level)
            labels += [format_word(word, "logS") for word in np.array(names)[words]]
        return labels
    prefix = "logS" if basis else "S"
    return [format_word(word, prefix) for level in levels for word in product(names, repeat=level)]


def format_word(names: Sequence[str], prefix: str = "S") -> str:
    return f"{prefix}({','.join(names)})"


def _format_brackets(names: tuple[str, ...], depth: int) -> list[str]:
    channels = len(names)
    labels = {(1, code): name for code, name in enumerate(names)}
    for level in range(2, depth + 1):
        codes = get_lyndon_codes(channels, level).tolist()
        suffix_lengths = compute_suffix_lengths(channels, level).tolist()
        for code, length in zip(codes, suffix_lengths, strict=True):
            prefix, suffix = divmod(code, channels**length)
            labels[level, code] = f"[{labels[level - length, prefix]},{labels[length, suffix]}]"
    return [label if level > 1 else f"[{label}]" for (level, _), label in labels.items()]
