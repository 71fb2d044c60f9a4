"""A prediction's reply as one table, for a file or for tensors. It imports nothing heavy, as the command uses it."""

from collections.abc import Mapping
from typing import Any

from regressd.solver.base.errors import InvalidRequest, listing


def reply_columns(reply: Mapping[str, Any]) -> dict[str, Any]:
    """The kept columns first, then each per-row value, and last any row's error."""
    count = len(reply["predictions"])
    own = {name: reply[name] for name in ("predictions", "lower", "upper", "classes") if reply.get(name) is not None}
    own |= {f"probability[{label}]": values for label, values in (reply.get("probabilities") or {}).items()}
    if reply.get("survival") is not None:
        own |= {f"survival[{k}]": list(values) for k, values in enumerate(zip(*reply["survival"], strict=True), 1)}
    if (parts := reply.get("contributions")) is not None:
        own["baseline"] = [parts["baseline"]] * count if isinstance(parts["baseline"], float) else parts["baseline"]
        own |= {f"contribution[{term}]": values for term, values in parts["terms"].items()}
    if reply.get("row_errors") is not None:
        own["error_code"], own["error"] = [None] * count, [None] * count
        for entry in reply["row_errors"]:
            own["error_code"][entry["row"] - 1], own["error"][entry["row"] - 1] = entry["code"], entry["detail"]
    kept = dict(reply.get("kept") or {})
    if clashes := kept.keys() & own.keys():
        raise InvalidRequest(f"{listing(sorted(clashes))} is both kept and an output. Rename it.", field="keep")
    return kept | own
