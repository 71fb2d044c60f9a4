"""Starts atheris on a corpus folder, which is seeded first and kept between runs."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path

import atheris


def fuzz(check: Callable[[bytes], None], seeds: Sequence[str]) -> None:
    """The first argument of the program is the folder, and the rest are libFuzzer's options."""
    corpus = Path(sys.argv[1])
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds):
        (corpus / f"seed-{number}").write_bytes(seed.encode())
    atheris.Setup([sys.argv[0], f"-artifact_prefix={corpus}-", *sys.argv[1:]], check)
    atheris.Fuzz()
