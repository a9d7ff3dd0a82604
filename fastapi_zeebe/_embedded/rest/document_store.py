"""The documents that were uploaded, kept in memory."""

import hashlib
import heapq
import uuid
from collections.abc import Callable
from typing import NamedTuple

from fastapi_zeebe._embedded.rest.problems import HttpProblem

STORE_ID = "in-memory"
MAX_STORED_BYTES = 256 * 1024 * 1024
# Each document counts as this much more than its size, so that empty ones cannot fill memory either.
_DOCUMENT_OVERHEAD = 1024


class StoredDocument(NamedTuple):
    id: str
    content: bytes
    content_type: str
    content_hash: str
    expires: int | None
    """In milliseconds on the engine's clock."""


class DocumentStore:
    """Documents by id. When it is full it refuses new ones, and never drops one that has not expired."""

    def __init__(self, now: Callable[[], int]) -> None:
        self._now = now
        self._by_id: dict[str, StoredDocument] = {}
        self._expiries: list[tuple[int, str]] = []
        self._used = 0

    def room(self) -> int:
        """How many more bytes can be stored."""
        self._drop_expired()
        return MAX_STORED_BYTES - self._used - _DOCUMENT_OVERHEAD

    def add(self, document_id: str | None, content: bytes, content_type: str, expires: int | None) -> StoredDocument:
        """Raises `HttpProblem` with 409 if the id is taken, and with 413 if there is no room."""
        if len(content) > self.room():
            raise store_is_full()
        document_id = document_id or str(uuid.uuid4())
        if document_id in self._by_id:
            raise HttpProblem(409, f"Document with id '{document_id}' already exists", "ALREADY_EXISTS")
        document = StoredDocument(document_id, content, content_type, hashlib.sha256(content).hexdigest(), expires)
        self._by_id[document_id] = document
        self._used += len(content) + _DOCUMENT_OVERHEAD
        if expires is not None:
            heapq.heappush(self._expiries, (expires, document_id))
        return document

    def get(self, document_id: str) -> StoredDocument:
        """Raises `HttpProblem` with 404 if there is none, or if it has expired."""
        self._drop_expired()
        if document_id not in self._by_id:
            raise HttpProblem(404, f"Document with id '{document_id}' not found", "NOT_FOUND")
        return self._by_id[document_id]

    def delete(self, document: StoredDocument) -> None:
        del self._by_id[document.id]
        self._used -= len(document.content) + _DOCUMENT_OVERHEAD

    def _drop_expired(self) -> None:
        while self._expiries and self._expiries[0][0] <= self._now():
            expires, document_id = heapq.heappop(self._expiries)
            # The document may have been deleted, and its id used again.
            if (document := self._by_id.get(document_id)) and document.expires == expires:
                self.delete(document)


def store_is_full() -> HttpProblem:
    limit = f"{MAX_STORED_BYTES // 2**20} MB"
    return HttpProblem(
        413, f"The embedded engine keeps at most {limit} of documents. Delete some.", "Payload Too Large"
    )
