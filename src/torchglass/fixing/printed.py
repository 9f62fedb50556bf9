"""Compares what two runs printed."""

from __future__ import annotations

import math
import re

ROUNDING = 1e-4
_NUMBER = re.compile(rb"(-?\d+\.?\d*(?:e[-+]?\d+)?)")
_BEFORE_A_TIME = re.compile(rb"(?i)(time|took|elapsed|duration|eta|per_second|mfu)\W{0,5}$")
_AFTER_A_TIME = re.compile(rb"(?i)\s?(([mun]?s|sec(ond)?s?|min(ute)?s?)\b|\w+/s|:$)")


def differing_numbers(tried: bytes, reference: bytes, tolerance: float = ROUNDING) -> set[int] | None:
    """Return the positions of the numbers that differ, apart from times, or None if the other text differs."""
    ours, theirs = (_NUMBER.split(side) for side in (tried, reference))
    if [each.split() for each in ours[::2]] != [each.split() for each in theirs[::2]]:
        return None
    return {
        index // 2
        for index in range(1, len(theirs), 2)
        if not (_is_close(ours[index], theirs[index], tolerance) or _is_a_time(theirs[index - 1], theirs[index + 1]))
    }


def _is_a_time(before: bytes, after: bytes) -> bool:
    return before == b":" or bool(_BEFORE_A_TIME.search(before[-20:]) or _AFTER_A_TIME.match(after))


def _is_close(ours: bytes, theirs: bytes, tolerance: float) -> bool:
    digits = re.fullmatch(rb"-?\d+\.(\d*)(?:e([-+]?\d{1,2}))?", theirs)
    if ours == theirs or digits is None:
        return ours == theirs
    last_place = 10.0 ** (int(digits[2] or 0) - len(digits[1])) if digits[1] else 0
    return math.isclose(float(ours), float(theirs), rel_tol=tolerance, abs_tol=1.01 * last_place)
