"""Read text as the levels of a class or a category."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa

from pathlearn.io.cells import STRING_DTYPE
from pathlearn.io.identifiers import normalize_text
from pathlearn.io.number_parsing import ERROR_STRINGS, NULL_STRINGS
from pathlearn.io.row_types import parse_number
from pathlearn.io.tables import Table

# In any other spelling, such as "None" or "Na", these may be the name of a level.
_MISSING_LABELS = ("NA", "N/A", "n/a", "NaN", "nan", "NULL", "null", "<NA>", "?", "n.a.", "n.d.")
_PLACEHOLDERS = ("-", "--", ".", "\u2013", "\u2014")
_SHORT_WORDS = ("no", "ok", "on", "up")
_MIN_WORD_LENGTH = 3  # Shorter labels are often symbols, such as the genotypes AA and Aa.


def read_labels(table: Table, name: str) -> pd.Series:
    """The column as sorted categories. One word in several spellings becomes one level."""
    column = table.cells[name]
    codes, values = column.factorize()
    if column.dtype != STRING_DTYPE:
        is_integral = values.dtype.kind == "f" and (np.asarray(values) % 1 == 0).all()
        values = values.astype(np.int64) if is_integral else values
    texts = normalize_text(pa.array(list(map(str, values)), pa.string())).to_pylist()
    missing = {""} if table.is_typed else _find_missing_labels(texts)
    counts = pd.Series(np.bincount(codes[codes >= 0], minlength=len(texts))).groupby(texts).sum()
    spellings = _find_main_spellings({text: counts[text] for text in texts if text not in missing})
    if folded := [f"{text!r} as {main!r}" for text, main in spellings.items() if text != main]:
        table.notes.append(
            f"column {name!r} has words in several spellings: read {', '.join(folded[:6])}"
        )
    levels = pd.Index(sorted(set(spellings.values())), object)
    level_codes = np.append(levels.get_indexer([spellings.get(text) for text in texts]), -1)
    return pd.Series(pd.Categorical.from_codes(level_codes[codes], levels), column.index, name=name)


def match_spellings(labels: Sequence[str], known_labels: Sequence[str]) -> list[str]:
    """Replace each word with the known label that differs from it only in case."""
    known = defaultdict(list)
    for label in known_labels:
        known[_fold_word(label)].append(label)
    return [
        matches[0] if len(matches := known[_fold_word(label)]) == 1 and _is_word(label) else label
        for label in labels
    ]


def _find_missing_labels(texts: list[str]) -> set[str]:
    nulls = {text for text in texts if text.lower() in NULL_STRINGS}
    others = [text for text in texts if text not in nulls]
    if others and all(parse_number(text) is not None for text in others):
        return nulls
    missing = {text for text in nulls if text in _MISSING_LABELS or text.lower() in ERROR_STRINGS}
    if others and all(len(text) == 2 and text.isupper() for text in others):
        missing.discard("NA")  # One of the codes, as for North America.
    if all(any(map(str.isalnum, text)) for text in others):
        missing.update(_PLACEHOLDERS)  # Unless the levels are signs, such as + and -.
    return missing | {""}


def _fold_word(text: str) -> str:
    """A key that ignores case, the width of letters and a final period."""
    return unicodedata.normalize("NFKC", text).casefold().removesuffix(".")


def _is_word(text: str) -> bool:
    letter_count = sum(map(str.isalpha, text))
    is_plain = text in (text.lower(), text.upper(), text.capitalize(), text.title())
    return is_plain and (letter_count >= _MIN_WORD_LENGTH or text.lower() in _SHORT_WORDS)


def _find_main_spellings(counts: dict[str, int]) -> dict[str, str]:
    """Map each label to its most frequent spelling."""
    groups = defaultdict(list)
    for text in sorted(counts, key=lambda text: (-counts[text], text)):
        groups[_fold_word(text)].append(text)
    return {
        text: group[0] if all(map(_is_word, group)) else text
        for group in groups.values()
        for text in group
    }
