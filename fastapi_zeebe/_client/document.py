"""The reference to a file in the engine's document store."""

import re
from typing import Any, Literal
from urllib.parse import quote

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator

UNKNOWN_TYPE = "application/octet-stream"

_CONTENT_TYPE = re.compile(r"[\w!#$&^.+-]+/[\w!#$&^.+-]+( *;[ -~]*[!-~])?", re.ASCII)


class Document(BaseModel):
    """A reference to a stored file. Send it as a variable, and declare it as a handler's parameter.

    As a variable it is Camunda's own reference, so forms and connectors can use it too. A form's file picker writes a
    list, which is accepted as a `Document` if it holds exactly one.

    Attributes:
        metadata: All that the store says of the file, by Camunda's names, such as `expiresAt`.
    """

    model_config = ConfigDict(frozen=True, serialize_by_alias=True)

    type: Literal["camunda"] = Field(default="camunda", alias="camunda.document.type")
    store_id: str | None = Field(default=None, alias="storeId")
    id: str = Field(alias="documentId", pattern=r"[^.]")
    content_hash: str | None = Field(default=None, alias="contentHash")
    metadata: dict[str, Any] = Field(default_factory=dict, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _from_file_picker(cls, given: Any) -> Any:
        return given[0] if isinstance(given, list) and len(given) == 1 else given

    @field_validator("metadata", mode="before")
    @classmethod
    def _null_as_empty(cls, metadata: Any) -> Any:
        return {} if metadata is None else metadata

    @property
    def name(self) -> str:
        """The file's name as it was uploaded, or else the document's id. Never use it as a path."""
        return str(self.metadata.get("fileName") or self.id)

    @property
    def content_type(self) -> str:
        """The file's media type, as its uploader stated it."""
        stated = self.metadata.get("contentType")
        return str(stated) if is_content_type(stated) else UNKNOWN_TYPE

    @property
    def size(self) -> int | None:
        """The file's length in bytes, if the reference states it."""
        size = self.metadata.get("size")
        return size if isinstance(size, int) else None

    @property
    def download_headers(self) -> dict[str, str]:
        """The headers of a response that makes a browser save the file under its name, and never run it."""
        return {
            "content-type": self.content_type,
            "content-disposition": f"attachment; filename*=utf-8''{quote(self.name, safe='', errors='replace')}",
            "x-content-type-options": "nosniff",
        }


def is_content_type(text: object) -> bool:
    """Whether this is a media type that can stand in a header."""
    return isinstance(text, str) and _CONTENT_TYPE.fullmatch(text) is not None
