"""Times regressd beside its peers in one run, and prints one row of a Markdown table for each case.

A benchmark module has a `main()` that calls `compare`, or `report` for figures that it measures
itself, and runs as `python -m benchmarks MODULE`.
"""

import math
import time
from collections.abc import Callable, Mapping
from typing import Any

HEADER = "| Case | regressd | Peers | Ratio | Target |\n| --- | --- | --- | --- | --- |"
SETTLING_SECONDS = 0.15  # A peer's BLAS and OpenMP threads spin for a while after it returns.


def best_time(work: Callable[[], Any], repeats: int = 5, seconds: float = 4.0) -> tuple[float, Any]:
    """The shortest of up to `repeats` runs, and the last result. It stops early once `seconds` have passed."""
    time.sleep(SETTLING_SECONDS)
    best, deadline = math.inf, time.perf_counter() + seconds
    for turn in range(repeats):
        start = time.perf_counter()
        result = work()
        best = min(best, time.perf_counter() - start)
        if turn and time.perf_counter() > deadline:  # The first run may have paid for imports.
            break
    return best, result


def compare(
    case: str,
    ours: Callable[[], Any],
    peers: Mapping[str, Callable[[], Any]],
    check: Callable[[Any, Mapping[str, Any]], None],
    target: float | None = None,
    repeats: int = 5,
) -> None:
    """`check` gets our result and each peer's, and raises unless ours is right."""
    our_time, our_result = best_time(ours, repeats)
    timed = {name: best_time(peer, repeats) for name, peer in peers.items()}
    check(our_result, {name: result for name, (_, result) in timed.items()})
    report(case, 1e3 * our_time, {name: 1e3 * seconds for name, (seconds, _) in timed.items()}, target)


def report(
    case: str,
    ours: float,
    peers: Mapping[str, float],
    target: float | None = None,
    unit: str = "ms",
    higher_is_better: bool = False,
) -> None:
    """`target` is the wanted ratio over the best peer or, without peers, the bound on the figure itself."""
    if peers:
        ratio = ours / max(peers.values()) if higher_is_better else min(peers.values()) / ours
        shown, met, goal = f"{ratio:.1f}x", target is None or ratio >= target, f"{target or 0:g}x"
    else:
        met = target is None or (ours >= target if higher_is_better else ours <= target)
        shown, goal = "", f"{target or 0:g} {unit}"
    others = ", ".join(f"{name} {_figure(value)}" for name, value in peers.items())
    verdict = "" if target is None else goal + ("" if met else ", **short**")
    print(f"| {case} | {_figure(ours)} {unit} | {others} | {shown} | {verdict} |", flush=True)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
