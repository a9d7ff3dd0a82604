"""Multipart forms, encoded by httpx."""

import asyncio
import io
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from types import SimpleNamespace
from typing import IO, Any, NamedTuple, cast

# httpx reads a file 64 KiB at a time.
_CHUNKS_PER_READ = 8


class Part(NamedTuple):
    """A file in a form. Without a `filename`, it is a field that has a content type."""

    field: str
    filename: str | None
    content: bytes | IO[bytes]
    content_type: str = "application/octet-stream"


class Multipart:
    """A form's headers and body. Each reading of the body reads its files anew, from their start."""

    def __init__(self, fields: Mapping[str, str], parts: Sequence[Part]) -> None:
        import httpx  # It is slow to import, and job traffic does not need it.

        files = [(part.field, (part.filename, _without_descriptor(part.content), part.content_type)) for part in parts]
        request = httpx.Request("POST", "/", data=fields, files=files)
        self.content_type = request.headers["content-type"]
        self.content_length = request.headers["content-length"]
        self._body = cast(Iterable[bytes], request.stream)
        self._is_in_memory = all(isinstance(part.content, bytes | io.BytesIO) for part in parts)

    def read(self) -> bytes:
        return b"".join(self._body)

    async def stream(self) -> AsyncIterator[bytes]:
        """The body in pieces. Files are read in a thread, so that a slow disk does not hold up the event loop."""
        chunks = iter(self._body)
        while piece := _read_piece(chunks) if self._is_in_memory else await asyncio.to_thread(_read_piece, chunks):
            yield piece


def _read_piece(chunks: Iterator[bytes]) -> bytes:
    return b"".join(islice(chunks, _CHUNKS_PER_READ))


def _without_descriptor(content: bytes | IO[bytes]) -> Any:
    """httpx would take the length from the file descriptor, which is wrong for a file such as gzip's."""
    if isinstance(content, bytes):
        return content
    return SimpleNamespace(read=content.read, seek=content.seek, tell=content.tell)
