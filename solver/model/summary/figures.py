"""Single values, spelled for people to read."""

import math
import re
from collections.abc import Mapping
from typing import Any, TypeGuard

Reply = Mapping[str, Any]

USUAL_DIGITS = 6
ROUNDING_NOISE = 1e-13  # An exact fit's 0.5 may be this far off, and is still printed as 0.5.


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, int | float) and math.isfinite(value)


def printable(text: object) -> str:
    """Users' text with its control characters spelled out, so that a terminal does not obey them."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda found: ascii(found[0])[1:-1], str(text))


def figure(value: Any, digits: int = USUAL_DIGITS) -> str:
    """A number for people to read, or a dash where it is undefined."""
    if not is_number(value):
        return "-"
    return f"{value:.0f}" if 10**digits <= abs(value) + 0.5 < 1e10 else f"{value:.{digits}g}"


def estimate(value: Any, digits: int) -> str:
    """A figure with the `digits` that reproduce its fit, unless those past the usual ones are only rounding."""
    is_short = is_number(value) and abs(float(figure(value)) - value) <= ROUNDING_NOISE * abs(value)
    return figure(value, USUAL_DIGITS if is_short else digits)


def p_value(value: Any) -> str:
    return "<1e-300" if is_number(value) and value < 1e-300 else figure(value, 3)


def qualified_term(row: Reply) -> str:
    """The name of a row of estimates: its term or, with several classes, class:term."""
    if (label := row.get("class")) is None:
        return str(row["term"])
    return f"{str(label).lower() if isinstance(label, bool) else label}:{row['term']}"


def cell(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(cell, value))
    return figure(value) if value is None or isinstance(value, float) else printable(value)
