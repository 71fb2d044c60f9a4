"""What a child process tells its server: `Progress` any number of times, then a `Success` or an error."""

from typing import NamedTuple

from service.models.export import Export

# The share of a typical fit that each stage spans. Every other stage is a method at work.
_SPANS = {"reading": (0.0, 0.05), "inference": (0.85, 0.95), "predicting": (0.95, 0.99)}
_SOLVING = (0.05, 0.85)


class Progress(NamedTuple):
    stage: str = "starting"
    fraction: float = 0.0

    def advanced(self, stage: str, fraction_of_stage: float) -> "Progress":
        low, high = _SPANS.get(stage, _SOLVING)
        return Progress(stage, max(self.fraction, round(low + (high - low) * min(fraction_of_stage, 1), 4)))


class Success(NamedTuple):
    """`result` is a JSON object. `to_save` is a model's name and its next version."""

    result: bytes
    to_save: tuple[str, Export] | None
