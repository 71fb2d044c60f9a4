"""What a caller sends and learns about a stored dataset."""

from pydantic import BaseModel, Field

from regressd.solver.data.table import Kind

from ..schemas.declared import declares
from ..schemas.options import FileOptions
from ..schemas.results import Notice
from ..web.specs import Failure, PostedTable, Spec


@declares(FileOptions)
class FileFields(Spec):
    """The query of an upload whose body is the file itself."""


class DatasetUpload(FileFields):
    data: PostedTable = Field(description="A table: columns, rows or the split form. In a form, a file.")


class FolderRegistration(Spec):
    path: str = Field(max_length=4096, description="A folder or one file: a full path, or s3://bucket/prefix.")


class DatasetColumn(BaseModel):
    name: str
    type: Kind | None = Field(description="Null where the column could not be read.")
    error: Failure | None = Field(default=None, description="What a request that uses the column is told.")


class Dataset(BaseModel):
    id: str
    rows: int
    created_at: str
    columns: list[DatasetColumn]
    warnings: list[Notice]
