"""The errors that a user can correct. Any other exception is a bug in pathlearn."""

import warnings
from pathlib import Path


class UserError(Exception):
    """Its message names the cause and the remedy, so a command prints it without a traceback."""


class InputError(UserError, ValueError):
    """An argument, a data set or a file has an invalid value."""


class InputTypeError(UserError, TypeError):
    """An argument has an unsupported type."""


class MissingDependencyError(UserError, ImportError):
    """An optional library is not installed."""


def warn_user(message: str) -> None:
    """Issue a ``UserWarning`` that points at the first caller outside pathlearn."""
    warnings.warn(message, skip_file_prefixes=(str(Path(__file__).parent),))
