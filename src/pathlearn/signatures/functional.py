"""Linear functions of the signature, which form an algebra."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from numbers import Integral, Real
from operator import mul
from typing import Any, Self

import numpy as np

from pathlearn.data.augment import choose_time_channel_name, extend_paths
from pathlearn.data.checks import check_integer, match_names
from pathlearn.data.layout import unflatten_samples
from pathlearn.data.paths import Paths, as_paths
from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.threads import resolve_thread_count
from pathlearn.signatures.algebra import check_terms
from pathlearn.signatures.blocks import SignatureBlocks
from pathlearn.signatures.evaluator import check_output_memory
from pathlearn.signatures.expectation import BrownianMotion, expected_signature
from pathlearn.signatures.labels import Channels, format_word, resolve_channel_names
from pathlearn.signatures.shuffle import SparseLevel, shuffle_levels, sum_levels
from pathlearn.signatures.words import MAX_DEPTH, count_terms, decode_words

type Word = Sequence[int | str]

_MAX_REPR_TERMS = 12


class SignatureFunctional:
    """``f(x) = sum_I c_I S^I(x)``. Sums, products and powers of these are again of this form.

    Parameters
    ----------
    coefficients : mapping from words to numbers
        A word is a tuple of channel names or indices; ``()`` is the constant.
    channels : int or sequence of names
        Of the paths, not counting time.
    add_time : bool
        The words may use time, which is then channel 0 and named "time".

    Examples
    --------
    >>> x = SignatureFunctional({("x",): 1}, ["x"], add_time=True)
    >>> integral = SignatureFunctional({("x", "time"): 1}, ["x"], add_time=True)
    >>> print(1 + x * integral)
    1 + S(x,time,x) + 2 S(x,x,time)
    >>> round(integral.variance(BrownianMotion()), 6)
    0.333333
    """

    __array_ufunc__ = None  # A NumPy left operand then defers to the reflected operators.

    def __init__(
        self, coefficients: Mapping[Word, float], channels: Channels, *, add_time: bool = False
    ) -> None:
        self.add_time = add_time
        self._has_channel_names = not isinstance(channels, Integral)
        names = resolve_channel_names(channels)
        if add_time:
            if not self._has_channel_names:  # Time is channel 0, so the others are numbered from 1.
                names = resolve_channel_names(len(names) + 1)[1:]
            names = resolve_channel_names((choose_time_channel_name(names), *names))
        self.letters = names
        self._levels = self._merge_levels(self._parse_word(*item) for item in coefficients.items())

    @classmethod
    def from_terms(
        cls,
        terms: Any,
        channels: Channels,
        depth: int,
        constant: float = 0.0,
        *,
        add_time: bool = False,
    ) -> Self:
        """From an array (terms,) of coefficients, in the order of `signature`."""
        offset = cls({(): constant}, channels, add_time=add_time)
        letter_count = len(offset.letters)
        coefficients = check_terms(terms, "terms", letter_count, depth).astype(np.float64)
        level_starts = [count_terms(letter_count, level) for level in range(1, depth)]
        levels = [
            (length, SparseLevel(np.arange(len(factors)), factors))
            for length, factors in enumerate(np.split(coefficients, level_starts), 1)
        ]
        return offset._replace_levels([*offset._levels.items(), *levels])

    @property
    def depth(self) -> int:
        """The length of the longest word."""
        return max(self._levels, default=0)

    @property
    def coefficients(self) -> dict[tuple[str, ...], float]:
        """The nonzero coefficients by word, shortest words first."""
        return {
            tuple(self.letters[letter] for letter in word): factor
            for level, (codes, factors) in self._levels.items()
            for word, factor in zip(
                decode_words(codes, len(self.letters), level), factors.tolist(), strict=True
            )
        }

    def __call__(self, X: Any, *, stream: bool = False) -> Any:
        """The value (samples,) on each path, or with ``stream`` (samples, length) at each point."""
        paths, is_single_path = self._read_paths(X)
        augmented = extend_paths(paths, paths.clock("start")) if self.add_time else paths
        check_output_memory(augmented.values, augmented.lengths, max(self.depth, 1), 1, 1)
        points = np.arange(len(paths.values)) if stream else paths.offsets[1:] - 1
        blocks = SignatureBlocks(augmented, points, max(self.depth, 1))
        block_iterator = blocks.iterate_blocks(threads=resolve_thread_count(None))
        values = np.concatenate([self._evaluate_terms(terms) for _, terms in block_iterator])
        result = unflatten_samples(values, paths.offsets) if stream else values
        return result[0] if is_single_path else result

    def mean(self, law: Any) -> float:
        """``E f`` under a `BrownianMotion`, without simulation, or over a sample of paths."""
        depth = max(self.depth, 1)
        if not isinstance(law, BrownianMotion):
            expected = expected_signature(self._read_paths(law)[0], depth, add_time=self.add_time)
        else:
            self._check_channels(len(law.drift), "law")
            expected = law.expected_signature(depth, add_time=self.add_time)
        return float(self._evaluate_terms(expected))

    def variance(self, law: Any) -> float:
        """``E (f - E f)^2``; ``law`` is as for `mean`."""
        if not isinstance(law, BrownianMotion):
            return float(np.var(self(law)))
        return max(((self - self.mean(law)) ** 2).mean(law), 0.0)

    def __add__(self, other: Self | float) -> Self:
        return self._replace_levels(
            [*self._levels.items(), *self._coerce_operand(other)._levels.items()]
        )

    def __mul__(self, other: Self | float) -> Self:
        """The shuffle product, so that ``(f * g)(x) = f(x) g(x)``."""
        operand = self._coerce_operand(other)
        self._check_word_length(self.depth + operand.depth)
        return self._replace_levels(
            (p + q, shuffle_levels(left, p, right, q, len(self.letters)))
            for p, left in self._levels.items()
            for q, right in operand._levels.items()
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Self:
        return self * -1.0

    def __sub__(self, other: Self | float) -> Self:
        return self + -other

    def __rsub__(self, other: float) -> Self:
        return -self + other

    def __truediv__(self, other: float) -> Self:
        return self * (1 / other)

    def __pow__(self, exponent: int) -> Self:
        self._check_word_length(self.depth * check_integer(exponent, "exponent", 0))
        return reduce(mul, [self] * exponent, self._coerce_operand(1.0))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, SignatureFunctional):
            return False
        return self.letters == other.letters and self.coefficients == other.coefficients

    def __str__(self) -> str:
        return self._format_terms(None)

    def __repr__(self) -> str:
        return f"SignatureFunctional({self._format_terms(_MAX_REPR_TERMS)})"

    def _format_terms(self, max_terms: int | None) -> str:
        items = list(self.coefficients.items())
        text = ""
        for word, coefficient in items[:max_terms]:
            if text:
                text += " - " if coefficient < 0 else " + "
            elif coefficient < 0:
                text = "-"
            magnitude = abs(coefficient)
            if not word:
                text += f"{magnitude:.6g}"
            elif magnitude == 1:
                text += format_word(word)
            else:
                text += f"{magnitude:.6g} {format_word(word)}"
        if max_terms is not None and len(items) > max_terms:
            text += f" + {len(items) - max_terms} more"
        return text or "0"

    def _evaluate_terms(self, terms: Array) -> Array:
        """The value on signatures (..., terms)."""
        coefficients = np.zeros(1 + terms.shape[-1])
        for level, (codes, factors) in self._levels.items():
            level_start = 1 + count_terms(len(self.letters), level - 1) if level else 0
            coefficients[level_start + codes] = factors
        return np.asarray(coefficients[0] + terms @ coefficients[1:])

    @property
    def _channel_names(self) -> tuple[str, ...]:
        """The letters without time."""
        return self.letters[1:] if self.add_time else self.letters

    def _read_paths(self, X: Any) -> tuple[Paths, bool]:
        paths, is_single_path = as_paths(X, "X", "refuse", gaps=False)
        values = paths.values.astype(np.float64, copy=False)
        if self._has_channel_names and paths.channels:
            values = values[:, match_names(paths.channels, self._channel_names, "channels of X")]
        self._check_channels(values.shape[1], "X")
        return paths.replace(values=values, channels=None), is_single_path

    def _check_channels(self, channel_count: int, name: str) -> None:
        expected_count = len(self._channel_names)
        if channel_count != expected_count:
            raise InputError(
                f"{name} has {channel_count} channels, but this functional takes {expected_count}, "
                "not counting time. Pass the channels that it was built on."
            )

    def _check_word_length(self, length: int) -> None:
        if length > MAX_DEPTH or len(self.letters) ** length >= 2**63:
            raise InputError(f"Words of {length} letters exceed the limit. Use a lower depth.")

    def _parse_word(self, word: Word, coefficient: float) -> tuple[int, SparseLevel]:
        """The length of ``word``, and a level that contains only that word."""
        word = (word,) if isinstance(word, (str, Integral)) else word
        self._check_word_length(len(word))
        code = 0
        for letter in word:
            index = self.letters.index(letter) if letter in self.letters else letter
            if not isinstance(index, (int, Integral)) or not 0 <= index < len(self.letters):
                raise InputError(
                    f"The word {word} has the unknown letter {letter!r}. Use one of "
                    f"{self.letters}, or its index."
                )
            code = code * len(self.letters) + int(index)
        if not isinstance(coefficient, Real) or not np.isfinite(coefficient):
            raise InputError(
                f"The coefficient of the word {word} must be a finite number, not {coefficient!r}."
            )
        return len(word), SparseLevel(np.array([code]), np.array([float(coefficient)]))

    def _coerce_operand(self, other: Self | float) -> Self:
        if not isinstance(other, SignatureFunctional):
            return self._replace_levels([self._parse_word((), other)])
        if (other.letters, other.add_time) != (self.letters, self.add_time):
            raise InputError(
                f"The functionals have the channels {self.letters} and {other.letters}. Build "
                "both on the same channels."
            )
        return other

    def _replace_levels(self, levels: Iterable[tuple[int, SparseLevel]]) -> Self:
        functional = object.__new__(type(self))
        vars(functional).update(vars(self), _levels=self._merge_levels(levels))
        return functional

    @staticmethod
    def _merge_levels(levels: Iterable[tuple[int, SparseLevel]]) -> dict[int, SparseLevel]:
        grouped: dict[int, list[SparseLevel]] = {}
        for length, level in levels:
            grouped.setdefault(length, []).append(level)
        sums = {length: sum_levels(grouped[length]) for length in sorted(grouped)}
        return {length: level for length, level in sums.items() if len(level.codes)}


def shuffle_product(left: Word, right: Word) -> dict[tuple[Any, ...], int]:
    """The multiplicity of each interleaving of two words, whose letters may be any values.

    Examples
    --------
    >>> shuffle_product("ab", "a")
    {('a', 'a', 'b'): 2, ('a', 'b', 'a'): 1}
    """
    letters = list(dict.fromkeys([*left, *right]))
    f, g = (
        SignatureFunctional({tuple(map(letters.index, word)): 1}, max(len(letters), 1))
        for word in (left, right)
    )
    return {
        tuple(letters[int(name)] for name in word): round(multiplicity)
        for word, multiplicity in (f * g).coefficients.items()
    }
