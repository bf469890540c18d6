"""Format the values of summaries and scores as text."""

from collections.abc import Mapping

_MAX_LIST_ITEMS = 12


def format_value(value: object) -> str:
    """One line, for nested mappings and sequences too. Floats have four significant digits."""
    if isinstance(value, Mapping):
        is_nested = any(isinstance(item, (Mapping, list, tuple)) for item in value.values())
        separator = "; " if is_nested else ", "
        return separator.join(f"{key} {format_value(item)}" for key, item in value.items())
    if isinstance(value, (list, tuple)):
        omitted_count = len(value) - _MAX_LIST_ITEMS
        suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
        return ", ".join(map(format_value, value[:_MAX_LIST_ITEMS])) + suffix
    if value is None:
        return "undefined"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
