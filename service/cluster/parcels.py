"""What travels between a cluster's machines, packed once and opened only by regressd."""

import pickle
import pkgutil
from dataclasses import dataclass, field
from io import BytesIO
from typing import Any, Generic, TypeVar

import cloudpickle
from numba.core.dispatcher import Dispatcher

T = TypeVar("T")


@dataclass(frozen=True)
class Parcel(Generic[T]):
    """Dask writes the arguments of a troubled task to its log, so a parcel does not show its content."""

    content: bytes = field(repr=False)

    @classmethod
    def of(cls, value: T) -> "Parcel[T]":
        packed = BytesIO()
        _Packer(packed, pickle.HIGHEST_PROTOCOL).dump(value)
        return cls(packed.getvalue())

    def open(self) -> T:
        value: T = pickle.loads(self.content)
        return value


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        """A kernel goes by name. By itself it would go as source, for each worker to compile again."""
        if isinstance(value, Dispatcher):
            return pkgutil.resolve_name, (f"{value.py_func.__module__}:{value.py_func.__qualname__}",)
        return super().reducer_override(value)
