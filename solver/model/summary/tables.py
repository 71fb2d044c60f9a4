"""A result's tables as cells of text, which the text summary and the report lay out."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from .abridge import Omitted, abridged
from .digits import digits_of
from .facts import group_title
from .figures import USUAL_DIGITS, Reply, cell, estimate, figure, p_value, printable, qualified_term

# Headings, then rows. A row of one cell is a note across the columns, on rows that are not listed.
TextRows = list[list[str]]

LISTED_ROWS = 20
MOST_GROUPS = 20  # With more, a table of the groups takes the place of each one's own summary.
QUESTIONS = ("anova", "tests", "derived", "margins", "means", "pairs")
MOST_GROUP_TERMS = 8  # The estimates in a row of that table.
TEXT_HEADINGS = ("Class", "Term", "Terms", "Group", "Level", "Hypothesis", "Model", "Models", "Most influential")
_TEST_COLUMNS = {"statistic": "Statistic", "df": "df", "df_denominator": "Denominator df", "p_value": "p-value"}
TEST_HEADINGS = {"term": "Term", "sum_of_squares": "Sum of squares", "edf": "Effective df", **_TEST_COLUMNS}
# Each further table's title and columns. Those without columns hold estimates.
_TABLES: dict[str, tuple[str, Mapping[str, str] | None]] = {
    "thresholds": ("Thresholds", None),
    "shared": ("Shared by all groups", None),
    "absorbed": (
        "Absorbed effects (an intercept for each level; not instruments)",
        {"term": "Term", "levels": "Levels"},
    ),
    "random": ("Random effects", {"group": "Group", "term": "Term", "sd": "Standard deviation"}),
    "correlations": ("Their correlations", {"group": "Group", "terms": "Terms", "value": "Correlation"}),
    "smooths": ("Smooths", TEST_HEADINGS),
    "first_stage": ("First stage (weak instruments)", TEST_HEADINGS),
    "overidentification": ("Overidentification", TEST_HEADINGS),
    "endogeneity": ("Endogeneity (Wu-Hausman)", TEST_HEADINGS),
    "proportional_hazards": ("Tests of proportional hazards", TEST_HEADINGS),
    "anova": ("Tests of each term (type II)", TEST_HEADINGS),
    "tests": ("Wald tests", TEST_HEADINGS | {"term": "Hypothesis"}),
    "derived": ("Derived values", None),
    "margins": ("Average marginal effects", None),
    "means": ("Adjusted means", None),
    "pairs": ("Their differences, with Tukey's adjustment", None),
    "effects": ("Each level's effect", None),
}


class Listing(NamedTuple):
    """A table as it is shown, and all the `rows` that it stands for."""

    title: str
    cells: TextRows
    rows: Sequence[Reply]


def record_table(rows: Sequence[Reply], columns: Mapping[str, str], digits: int = USUAL_DIGITS) -> TextRows:
    """The `columns` that have anything to show, by field and heading. A long table is abridged."""
    listed = abridged(rows)
    whole = [row for row in listed if not isinstance(row, Omitted)] or rows[:1]
    shown = {name: title for name, title in columns.items() if any(cell(row.get(name)) != "-" for row in whole)}
    spell: dict[str, Callable[[Any], str]] = {
        "estimate": partial(estimate, digits=digits),
        "p_value": p_value,
        "statistic": partial(figure, digits=4),
        "df": partial(figure, digits=4),
        "stars": lambda mark: mark or "",
    }
    body = (
        [_note(row)] if isinstance(row, Omitted) else [spell.get(name, cell)(row.get(name)) for name in shown]
        for row in listed
    )
    return [list(shown.values()), *body]


def _note(omitted: Omitted) -> str:
    note = f"… {len(omitted.rows):,} more" + (f" of {printable(omitted.term)}" if omitted.term else "")
    if not (estimates := omitted.estimates):
        return note
    low, high = figure(min(estimates), 4), figure(max(estimates), 4)
    return f"{note}, at {low}" if low == high else f"{note}, from {low} to {high}"


def estimate_table(rows: Sequence[Reply], level: float, digits: int = USUAL_DIGITS) -> TextRows:
    """With ratios, the interval shown is theirs, as a paper would give it."""
    field, heading = ("ratio_", "Ratio ") if any("ratio" in row for row in rows) else ("", "")
    ends = {field + end: f"{heading}{50 * (1 + sign * level):g}%" for end, sign in (("lower", -1), ("upper", 1))}
    columns = {"group": "Group", "level": "Level", "class": "Class", "term": "Term", "estimate": "Estimate"}
    columns |= {"std_error": "Std. error", "ratio": "Ratio"}
    return record_table(rows, columns | ends | _TEST_COLUMNS | {"stars": ""}, digits)


def coefficient_table(reply: Reply) -> Listing:
    rows = reply["coefficients"]
    return Listing("Coefficients", estimate_table(rows, reply["level"], digits_of(reply)), rows)


def further_tables(reply: Reply) -> list[Listing]:
    """The tables beside the coefficients'."""
    tables, fits = [], [fit for fit in reply.get("groups", [reply]) if "error" not in fit]
    for name, (title, columns) in _TABLES.items():
        if rows := reply.get(name) or (reply.get("diagnostics") or {}).get(name) or _of_many_groups(reply, name):
            rows = [rows] if isinstance(rows, Mapping) else rows
            columns = columns and {"group": "Group", **columns}
            digits = max(map(digits_of, fits)) if name in ("thresholds", "shared", "effects") else USUAL_DIGITS
            cells = estimate_table(rows, fits[0]["level"], digits) if columns is None else record_table(rows, columns)
            tables.append(Listing(title, cells, rows))
    return tables


def _of_many_groups(reply: Reply, name: str) -> list[Reply]:
    """The answers of groups that are too many for a summary each. One on shared parameters alone is given once."""
    groups = reply.get("groups", ())
    if name not in QUESTIONS or len(groups) <= MOST_GROUPS:
        return []
    rows = [{"group": group_title(group), **row} for group in groups for row in group.get(name) or ()]
    alike = defaultdict(list)
    for row in rows:
        alike[tuple(cell(value) for field, value in row.items() if field != "group")].append(row)
    fitted = sum("error" not in group for group in groups)
    return [
        row for same in alike.values() for row in ([same[0] | {"group": "All"}] if 1 < len(same) == fitted else same)
    ]


def group_table(groups: Sequence[Reply]) -> Listing:
    """A line for each group, with its first estimates. It stands for all the groups' coefficients."""
    fitted = [group for group in groups if "error" not in group]
    named = dict.fromkeys(qualified_term(row) for group in fitted for row in group["coefficients"][:MOST_GROUP_TERMS])
    terms, listed = list(named)[:MOST_GROUP_TERMS], abridged(groups)
    cells = [["Group", "Rows", *map(printable, terms)]]
    for group in listed:
        if isinstance(group, Omitted):
            cells.append([_note(group)])
        elif "error" in group:
            cells.append([group_title(group), *["-"] * (len(terms) + 1)])
        else:
            found, digits = {qualified_term(row): row["estimate"] for row in group["coefficients"]}, digits_of(group)
            estimates = (estimate(found.get(term), digits) for term in terms)
            cells.append([group_title(group), f"{group['metrics']['n']:,}", *estimates])
    rows = [{"group": group_title(group), **row} for group in fitted for row in group["coefficients"]]
    is_cut = any(len(group["coefficients"]) > len(terms) for group in fitted)
    return Listing("The first estimates of each group" if is_cut else "Estimates by group", cells, rows)


def influence_table(diagnostics: Reply) -> TextRows:
    columns = {"observed": "Observed", "predicted": "Predicted", "leverage": "Leverage", "cooks_distance": "Cook's D"}
    rows = diagnostics["most_influential"][:3]
    body = [[f"row {row['row']}", *(figure(row[name], 4) for name in columns)] for row in rows]
    return [["Most influential", *columns.values()], *body]


def prediction_table(reply: Reply, most: int = LISTED_ROWS, times: Sequence[float] = ()) -> TextRows:
    columns, count = _prediction_columns(reply, times), len(reply["predictions"])
    body = [[cell(values[k]) for values in columns.values()] for k in range(min(most, count))]
    return [list(map(printable, columns)), *body, *[[f"… {count - most:,} more"]] * (count > most)]


def _prediction_columns(reply: Reply, times: Sequence[float] = ()) -> dict[str, Sequence[Any]]:
    """The per-row values by heading. A reply does not say the `times` of its survival, which are otherwise counted."""
    named = {"predictions": "Prediction", "lower": "Lower", "upper": "Upper", "classes": "Class"}
    columns = {heading: reply[name] for name, heading in named.items() if reply.get(name) is not None}
    columns |= {f"P({label})": values for label, values in (reply.get("probabilities") or {}).items()}
    survival = () if reply.get("survival") is None else reply["survival"]
    for k in range(next((len(row) for row in survival if row is not None), 0)):
        heading = f"Survival to {times[k]:g}" if times else f"Survival {k + 1}"
        for name, end in (("survival", ""), ("survival_lower", ", lower"), ("survival_upper", ", upper")):
            if reply.get(name) is not None:
                columns[heading + end] = [None if row is None else row[k] for row in reply[name]]
    return {"Row": range(1, len(reply["predictions"]) + 1), **columns}
