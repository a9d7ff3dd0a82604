"""The document store of Camunda 8."""

from collections.abc import AsyncGenerator
from datetime import datetime

from fastapi_zeebe._client.backends.camunda8.answers import expected
from fastapi_zeebe._client.backends.camunda8.base import Camunda8Base, given
from fastapi_zeebe._client.commands import Upload
from fastapi_zeebe._client.document import Document
from fastapi_zeebe._client.http.channel import query_string, segment
from fastapi_zeebe._client.http.multipart import Part
from fastapi_zeebe._variables.writing import to_json


class Camunda8Documents(Camunda8Base):
    async def upload_document(self, upload: Upload, expires_at: datetime | None) -> Document:
        metadata = given(contentType=upload.content_type, fileName=upload.name, expiresAt=expires_at)
        parts = [
            Part("metadata", None, to_json(metadata).encode(), "application/json"),
            Part("file", upload.name, upload.file, upload.content_type),
        ]
        answer = await self._channel.upload_streamed("/documents", parts)
        with expected():
            return Document.model_validate(answer)

    async def open_document(self, document: Document) -> AsyncGenerator[bytes]:
        return await self._channel.download(_target(document, contentHash=document.content_hash))

    async def delete_document(self, document: Document) -> None:
        await self._channel.send("DELETE", _target(document))


def _target(document: Document, **params: str | None) -> str:
    query = query_string({"storeId": document.store_id, **params})
    return f"/documents/{segment(document.id)}" + (f"?{query}" if query else "")
