"""Multipart forms, encoded by httpx."""

from collections.abc import Iterable, Mapping, Sequence
from typing import IO, NamedTuple, cast

import httpx


class Part(NamedTuple):
    """A file in a form. Without a `filename` it is a field that has a content type."""

    field: str
    filename: str | None
    content: bytes | IO[bytes]
    content_type: str = "application/octet-stream"


def encode_form(fields: Mapping[str, str], parts: Sequence[Part]) -> tuple[dict[str, str], Iterable[bytes]]:
    """The form's headers and its body. Each iteration of the body reads the files anew, from their start."""
    files = [(part.field, (part.filename, part.content, part.content_type)) for part in parts]
    request = httpx.Request("POST", "/", data=fields, files=files)
    headers = {name: request.headers[name] for name in ("content-type", "content-length")}
    return headers, cast(Iterable[bytes], request.stream)
