"""Match the names that a user gives to a table's columns."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

from pathlearn.errors import InputError

UNNAMED_PREFIX = "Unnamed: "
_POSITION_NAME_PATTERN = re.compile(
    r"wave ?(length|number)|wellen|raman|chemical.shift|lambda|2.?theta|"
    r"(^|[\W_])(nm|wl|cm.?-1|1/cm|m/z|ppm|pixel|freq(uency)?)($|[\W_])",
    re.IGNORECASE,
)
_INDEX_PATTERN = re.compile(r"-?\d{1,6}")


def normalize_whitespace(name: Any) -> str:
    text = str(name)
    if not text.isascii():
        text = unicodedata.normalize("NFC", text).replace("\ufeff", "")
    return " ".join(text.split())


def normalize_name(name: Any) -> str:
    """Return a key that ignores letter case and redundant whitespace."""
    return normalize_whitespace(name).casefold()


def is_column_index(name: str) -> bool:
    return bool(_INDEX_PATTERN.fullmatch(name))


def is_position_name(name: str) -> bool:
    """Whether ``name`` is that of a spectrum's axis."""
    return bool(_POSITION_NAME_PATTERN.search(name))


def fill_empty_names(header: Sequence[Any]) -> list[str]:
    return [
        normalize_whitespace(cell) or f"{UNNAMED_PREFIX}{index}"
        for index, cell in enumerate(header)
    ]


def find_columns(column_names: Sequence[str], names: Sequence[str]) -> dict[str, int]:
    """The index of each of ``names`` that matches: exactly, up to case, or as an index itself."""
    indices = {name: index for index, name in enumerate(column_names)}
    if all(name in indices for name in names):
        return {name: indices[name] for name in names}
    keys = [name.casefold() for name in column_names]
    key_counts, key_indices = Counter(keys), {key: index for index, key in enumerate(keys)}
    matches, requested = {}, set(names)
    for name in names:
        key = normalize_name(name)
        if name in indices:
            matches[name] = indices[name]
        elif key_counts[key] == 1 and column_names[key_indices[key]] not in requested:
            matches[name] = key_indices[key]
        elif is_column_index(name) and -len(keys) <= int(name) < len(keys):
            matches[name] = int(name) % len(keys)
    return matches


def check_unique_names(column_names: Sequence[str], location: Any) -> None:
    if len(set(column_names)) < len(column_names):
        [(duplicate, _)] = Counter(column_names).most_common(1)
        raise InputError(
            f"{location} has several columns named {duplicate!r}. Rename or delete one. If it has "
            "no header line, pass header=False."
        )
