"""A fit result for people to read: as text for a terminal, and as the parts that the report shares with it."""

from .figures import Reply, figure, printable, qualified_term
from .tables import estimate_table, prediction_table
from .text import aligned, comparison_text, metrics_text, summarise

__all__ = [
    "Reply",
    "aligned",
    "comparison_text",
    "estimate_table",
    "figure",
    "metrics_text",
    "prediction_table",
    "printable",
    "qualified_term",
    "summarise",
]
