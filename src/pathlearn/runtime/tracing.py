"""Keep ``torch.compile`` out of code that calls Numba, without importing PyTorch."""

import sys
from collections.abc import Callable
from functools import wraps


def exclude_from_tracing[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """``torch.compiler.disable``, applied only once the compiler is loaded, which takes seconds."""
    disabled: list[Callable[P, R]] = []

    @wraps(function)
    def run(*args: P.args, **kwargs: P.kwargs) -> R:
        if "torch._dynamo" not in sys.modules:
            return function(*args, **kwargs)
        if not disabled:
            disabled.append(sys.modules["torch"].compiler.disable(function))
        return disabled[0](*args, **kwargs)

    return run
