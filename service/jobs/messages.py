"""A server sends its child a `JobRequest`. It hears `Progress` any number of times, then a `Success` or an error."""

from typing import NamedTuple

from service.models.export import Export


class JobRequest(NamedTuple):
    """The body as it was posted, and the dataset that it names."""

    content: bytes
    content_type: str
    dataset: str | None


class Progress(NamedTuple):
    stage: str = "starting"
    fraction: float = 0.0


class Success(NamedTuple):
    """`result` is a JSON object. `to_save` is a model's name and its next version."""

    result: bytes
    to_save: tuple[str, Export] | None
