"""Benchmark cases for the public API, on inputs that no default was tuned to.

In a label, ``*`` marks the size that is multiplied by ``scale``, which is 1 or 10. A case may
depend on the side effects of earlier cases in its group, so run each one as it is yielded.
"""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple


class Case(NamedTuple):
    """One timed call, and optionally a peer's equivalent call.

    ``target`` is the public function or class that ``call`` times. It is required only if ``call``
    is a wrapper, such as a lambda, and no other case of the group times that object.
    """

    label: str
    call: Callable
    peer_name: str = ""
    peer_call: Callable | None = None
    target: object = None


class Group(NamedTuple):
    """One table of cases. Its cases must time each of ``public_names``."""

    generate_cases: Callable[[int], Iterator[Case]]
    public_names: Collection[str] = ()
