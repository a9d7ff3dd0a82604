"""Calls about the files in the engine's document store."""

import io
from collections.abc import AsyncGenerator, AsyncIterator, Generator
from datetime import timedelta
from typing import Any, Self

from fastapi_zeebe._client.api.base import BaseCalls
from fastapi_zeebe._client.connection import Backend
from fastapi_zeebe._client.document import Document
from fastapi_zeebe._client.files import FileSource, open_upload
from fastapi_zeebe._model.clock import Duration, seconds

_SUBJECT = "document"


class Download(AsyncIterator[bytes]):
    """A document's content, in chunks, from `stream_document`. It holds a connection until its end or `aclose`.

    Awaiting it opens the download and returns the same object. Do that in a route, so that a missing document is known
    before the response begins: `StreamingResponse(await client.stream_document(photo))`.
    """

    def __init__(self, calls: BaseCalls, document: Document) -> None:
        self._calls = calls
        self._document = document
        self._chunks: AsyncGenerator[bytes] | None = None

    def __await__(self) -> Generator[Any, None, Self]:
        yield from self._open().__await__()
        return self

    async def __anext__(self) -> bytes:
        return await anext(self._chunks or await self._open())

    async def aclose(self) -> None:
        """End the download early."""
        if self._chunks is not None:
            await self._chunks.aclose()

    async def _open(self) -> AsyncGenerator[bytes]:
        if self._chunks is None:
            self._chunks = await self._calls._call(
                "stream_document",
                lambda backend: backend.open_document(self._document),
                idempotent=True,
                subject=_SUBJECT,
            )
        return self._chunks


class DocumentCalls(BaseCalls):
    """The part of the client for documents."""

    async def upload_document(
        self,
        file: FileSource,
        *,
        name: str | None = None,
        content_type: str | None = None,
        time_to_live: Duration | None = None,
    ) -> Document:
        """Store bytes, the file at a path, a binary file from its start, or an `UploadFile`. A file is streamed.

        `name` and `content_type` default to the file's own, and `time_to_live` to the store's. Raises `EngineRejected`
        if the file is larger than the store allows, and `OSError` if it cannot be read.
        """
        lifetime = None if time_to_live is None else timedelta(seconds=seconds(time_to_live, "time_to_live"))
        expires_at = None if lifetime is None else self._link.get().clock.utcnow() + lifetime
        async with open_upload(file, name, content_type) as upload:
            return await self._call("upload_document", lambda backend: backend.upload_document(upload, expires_at))

    async def read_document(self, document: Document) -> bytes:
        """A document's whole content. Raises `NotFound` if it was deleted or has expired."""
        reference = Document.model_validate(document)

        async def read(backend: Backend) -> bytes:
            content = io.BytesIO()  # Joining a list of chunks would hold the content twice.
            async for chunk in await backend.open_document(reference):
                content.write(chunk)
            return content.getvalue()

        return await self._call("read_document", read, idempotent=True, subject=_SUBJECT)

    def stream_document(self, document: Document) -> Download:
        """A document's content in chunks, so that a large one takes little memory: `async for chunk in ...`.

        The iteration raises `NotFound` as `read_document` does, and `OutcomeUnknown` if the download is cut short.
        """
        return Download(self, Document.model_validate(document))

    async def delete_document(self, document: Document) -> None:
        """Delete a document. Raises `NotFound` if it is already gone."""
        reference = Document.model_validate(document)
        await self._remove("delete_document", lambda backend: backend.delete_document(reference), _SUBJECT)
