"""Long tables of terms, shortened so that no term is buried under the levels of another."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from .figures import Reply, is_number

WHOLE_UP_TO = 60
MOST_LISTED = 200
LISTED_LEVELS = 10


class Omitted(NamedTuple):
    """Stands for rows that are not listed. `term` is what they are levels of, if they share one."""

    rows: Sequence[Reply]
    term: str | None = None

    @property
    def estimates(self) -> list[float]:
        return [row["estimate"] for row in self.rows if is_number(row.get("estimate"))]


def abridged(rows: Sequence[Reply]) -> Sequence[Reply | Omitted]:
    """Estimates that a penalty set to 0 go first, then a term's later levels, and then whatever is still too much."""
    if len(rows) <= WHOLE_UP_TO:
        return rows
    zeros = [row for row in rows if row.get("estimate") == 0]
    zeros = zeros if len(zeros) > LISTED_LEVELS else []  # So few are not worth moving, and may be baselines.
    rest = [row for row in rows if row.get("estimate") != 0] if zeros else rows
    listed = rest if len(rest) <= WHOLE_UP_TO else _without_later_levels(rest)
    beyond = [row for each in listed[MOST_LISTED:] for row in (each.rows if isinstance(each, Omitted) else [each])]
    return [*listed[:MOST_LISTED], *(Omitted(part) for part in (beyond, zeros) if part)]


def _without_later_levels(rows: Sequence[Reply]) -> list[Reply | Omitted]:
    terms = [(row.get("class"), re.sub(r"\[[^]]*]", "", row.get("term", ""))) for row in rows]
    sizes, seen = Counter(terms), Counter[tuple[Any, str]]()
    later: dict[tuple[Any, str], list[Reply]] = {}
    listed: list[Reply | Omitted] = []
    for row, term in zip(rows, terms, strict=True):
        seen[term] += 1
        if seen[term] <= LISTED_LEVELS or sizes[term] <= 2 * LISTED_LEVELS or term[1] == row.get("term", ""):
            listed.append(row)
            continue
        if term not in later:
            listed.append(Omitted(later.setdefault(term, []), term[1]))
        later[term].append(row)
    return listed
