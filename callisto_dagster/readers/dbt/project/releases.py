"""Compares a package's release with what `packages.yml` asks for."""

import operator
import re

_BOUND = re.compile(r"([<>]=?|=)?\s*v?(\d+(?:\.\d+)+)(?:-?[a-z]+\.?\d*)?")
_TESTS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


def release_number(version: str) -> tuple[int, ...]:
    """
    >>> release_number("0.19.2-a1")
    (0, 19, 2)
    """
    return tuple(map(int, [*re.findall(r"\d{1,9}", version), "0", "0", "0"][:3]))


def is_wanted(version: str, wanted: str) -> bool:
    """`wanted` is a version, a list of bounds or a git revision. No release is known to be a branch.

    >>> is_wanted("0.4.10", "['>=0.4.0', '<0.5.0']"), is_wanted("1.0.0", "v1.0.0"), is_wanted("1.0.0", "main")
    (True, True, False)
    """
    bounds = _BOUND.findall(wanted)
    own = release_number(version)
    return bool(bounds) and all(
        _TESTS.get(sign, operator.eq)(own, release_number(bound)) for sign, bound in bounds
    )
