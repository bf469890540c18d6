"""Check that each name in ``pathlearn.__all__`` has a timed call.

A run may select only some groups, and generating a group's cases fits models. So the groups declare
their names, and each declaration is verified against the calls when its group runs.
"""

import inspect
import sys
from functools import partial

import pathlearn


def get_target(case):
    """Return the function that ``case`` times, or the instance or class whose method it times."""
    if case.target is not None:
        return case.target
    call = case.call
    while isinstance(call, partial):
        call = call.func
    return call.__self__ if inspect.ismethod(call) else call


def is_timed(public_name, targets):
    """A class is also timed through an instance, and a module through any of its members."""
    public_object = getattr(pathlearn, public_name)
    candidates = (
        vars(public_object).values() if inspect.ismodule(public_object) else [public_object]
    )
    return any(
        candidate is target or candidate is type(target)
        for candidate in candidates
        for target in targets
    )


def check_declared_names(groups):
    """Exit unless ``groups`` together declare exactly the names in ``pathlearn.__all__``."""
    declared_names = {name for group in groups for name in group.public_names}
    if missing_names := sorted(set(pathlearn.__all__) - declared_names):
        sys.exit(
            f"No timed call for {missing_names} in pathlearn.__all__. Add a Case in "
            "benchmarks/calls, and add the name to the public_names of its Group."
        )
    if unknown_names := sorted(declared_names - set(pathlearn.__all__)):
        sys.exit(f"{unknown_names} are not in pathlearn.__all__. Remove them from public_names.")


def check_timed_names(group, cases):
    """Exit unless ``cases`` time each name that ``group`` declares."""
    targets = [get_target(case) for case in cases]
    if untimed_names := sorted(name for name in group.public_names if not is_timed(name, targets)):
        sys.exit(
            f"{group.generate_cases.__name__} yields no timed call for {untimed_names}. "
            "Add a Case, or set Case.target if the call is a wrapper."
        )
