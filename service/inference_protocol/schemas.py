"""The messages of the protocol, as KServe and Triton define them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from regressd.solver.model.request import ScoringOptions

from ..schemas.declared import declares
from ..schemas.results import Label
from ..web.specs import ListOf, Spec

Datatype = Literal[
    "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64", "FP16", "FP32", "FP64", "BYTES"
]
Size = Annotated[int, Field(ge=0, le=2**40)]


class Parameters(BaseModel):
    """The protocol lets clients add parameters of their own."""

    model_config = ConfigDict(extra="allow", strict=True, frozen=True)


class InputParameters(Parameters):
    binary_data_size: Size | None = Field(default=None, description="The tensor's bytes, after the JSON header.")


class OutputParameters(Parameters):
    binary_data: bool | None = None


@declares(ScoringOptions)
class RequestParameters(Parameters):
    """A prediction's fields. A client that can send only scalars may separate the items of a list with commas."""

    include: str | ListOf[str] | None = Field(default=None, description="`contributions` or `drift`.")
    binary_data_output: bool = False

    @field_validator("times", mode="before", check_fields=False)
    @classmethod
    def _listed(cls, given: Any) -> Any:
        if isinstance(given, str):
            return [float(part) for part in given.split(",")]
        return [given] if isinstance(given, int | float) else given


class InputTensor(Spec):
    name: str
    shape: list[Size] = Field(min_length=1, max_length=2, description="`[rows]`, or `[rows, columns]`.")
    datatype: Datatype
    parameters: InputParameters | None = None
    data: list[Any] | None = Field(None, description="Row by row, flat or nested.")


class RequestedOutput(Spec):
    name: str
    parameters: OutputParameters | None = None


class InferenceRequest(Spec):
    id: str | None = None
    parameters: RequestParameters | None = None
    inputs: ListOf[InputTensor] = Field(min_length=1)
    outputs: ListOf[RequestedOutput] | None = None
    model_name: str | None = Field(None, description="KServe's client repeats the path's name here.")
    model_version: str | None = None


class TensorMetadata(BaseModel):
    name: str
    datatype: Datatype
    shape: list[int]


class OutputTensor(TensorMetadata):
    parameters: dict[str, int | str] | None = None
    data: list[Label] | None = None


class InferenceResponse(BaseModel):
    model_name: str
    model_version: str
    id: str | None = None
    parameters: dict[str, str] | None = Field(None, description="Any `warnings`, and `drift` as JSON text.")
    outputs: list[OutputTensor]


class ModelMetadata(BaseModel):
    name: str
    versions: list[str]
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class Liveness(BaseModel):
    live: bool


class Readiness(BaseModel):
    ready: bool


class ModelReadiness(Readiness):
    name: str
