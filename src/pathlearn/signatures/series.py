"""Convert rows between signatures and log-signatures."""

from pathlearn.errors import InputError
from pathlearn.runtime.arrays import Array
from pathlearn.runtime.lane_functions import are_all_finite
from pathlearn.runtime.threads import resolve_thread_count
from pathlearn.signatures.checks import check_finite_terms
from pathlearn.signatures.power_series import get_exponential_program, get_log_transform
from pathlearn.signatures.program import Program
from pathlearn.signatures.tables import get_program


def get_series_program(channels: int, depth: int, basis: str, is_logarithm: bool) -> Program:
    if is_logarithm:
        return get_program(channels, depth, False, get_log_transform(basis))
    return get_exponential_program(channels, depth, basis)


def apply_series(
    rows: Array, channels: int, depth: int, basis: str, is_logarithm: bool, n_jobs: int | None
) -> Array:
    """The logarithm in ``basis`` of each row, or its exponential."""
    program = get_series_program(channels, depth, basis, is_logarithm)
    result = program(rows, resolve_thread_count(n_jobs))
    if not are_all_finite(result):
        if not is_logarithm:
            check_finite_terms(rows, "log")
        raise InputError(
            f"The signature overflows {rows.dtype}. Scale the input down, or lower depth."
        )
    return result
