"""A fit result as text for a terminal."""

from collections.abc import Mapping
from typing import Any


def summarise(reply: Mapping[str, Any]) -> str:
    return "\n".join(f"{row['term']} {row['estimate']}" for row in reply["coefficients"]) + "\n"
