"""Uploading, downloading and deleting documents."""

from pydantic_core import to_json

from fastapi_zeebe._embedded.engine.clock import to_milliseconds
from fastapi_zeebe._embedded.rest.document_store import STORE_ID, StoredDocument, store_is_full
from fastapi_zeebe._embedded.rest.parsing import parse
from fastapi_zeebe._embedded.rest.problems import HttpProblem
from fastapi_zeebe._embedded.rest.routing import JSON, Answer, Call, route
from fastapi_zeebe._embedded.rest.uploads import read_parts
from fastapi_zeebe._embedded.service import bodies
from fastapi_zeebe._embedded.service.errors import InvalidRequest

_UNKNOWN_TYPE = "application/octet-stream"
# Room in a request for what is not the file: boundaries, headers and metadata.
_ENVELOPE_BYTES = 64 * 1024


@route("POST /documents")
async def _upload(call: Call, _: None) -> Answer:
    _check_store(call)
    limit = call.documents.room() + _ENVELOPE_BYTES
    parts = {part.name: part for part in await read_parts(call.content_type, call.chunks(), limit, store_is_full())}
    if "file" not in parts:
        raise HttpProblem(400, "Required part 'file' is not present.")
    file, described = parts["file"], parts.get("metadata")
    if described and not (described.content_type or "").lower().startswith(JSON):
        raise HttpProblem(415, f"The part 'metadata' must have the Content-Type '{JSON}'.")
    metadata = parse(bodies.DocumentMetadata, described.content if described else b"", call.service.minor_version)
    content_type = metadata.content_type or file.content_type or _UNKNOWN_TYPE
    expires = to_milliseconds(bodies.parse_date(metadata.expires_at)) if metadata.expires_at else None
    document = call.documents.add(call.parameter("documentId"), file.content, content_type, expires)
    reference = {
        "camunda.document.type": "camunda",
        "storeId": STORE_ID,
        "documentId": document.id,
        "contentHash": document.content_hash,
        "metadata": {
            "contentType": content_type,
            "fileName": metadata.file_name or file.file_name or document.id,
            "size": len(document.content),
            "expiresAt": metadata.expires_at or None,
            "processDefinitionId": metadata.process_definition_id,
            "processInstanceKey": metadata.process_instance_key,
            "customProperties": metadata.custom_properties or {},
        },
    }
    return Answer(201, JSON, to_json(reference))


@route("GET /documents/{key}")
def _download(call: Call, _: None) -> Answer:
    document, content_hash = _find(call), call.parameter("contentHash")
    if content_hash is None:
        raise InvalidRequest(f"No document hash provided for document {document.id}")
    if content_hash != document.content_hash:
        raise InvalidRequest(f"Document hash for document {document.id} doesn't match the provided hash {content_hash}")
    return Answer(200, document.content_type, document.content)


@route("DELETE /documents/{key}")
def _delete(call: Call, _: None) -> None:
    call.documents.delete(_find(call))


def _find(call: Call) -> StoredDocument:
    _check_store(call)
    return call.documents.get(call.id)


def _check_store(call: Call) -> None:
    if (store_id := call.parameter("storeId")) not in (None, STORE_ID):
        raise InvalidRequest(f"Document store with id '{store_id}' does not exist")
