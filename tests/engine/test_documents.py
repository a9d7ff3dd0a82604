"""The embedded engine's document store: its limit, its clock, and bodies that arrive in pieces."""

import json
import tracemalloc

import httpx
import pytest

from fastapi_zeebe._embedded.engine.clock import to_datetime
from fastapi_zeebe._embedded.rest import document_store

pytestmark = pytest.mark.anyio

MULTIPART = "multipart/form-data; boundary=b"
HEAD = b'--b\r\nContent-Disposition: form-data; name="file"; filename="a.bin"\r\n\r\n'
TAIL = b"\r\n--b--\r\n"
MEGABYTE = bytes(2**20)


async def pieces(*chunks):
    for chunk in chunks:
        if isinstance(chunk, Exception):
            raise chunk
        yield chunk


@pytest.fixture
async def http(gateway):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(gateway), base_url="http://engine/v2") as http:
        yield http


async def test_streamed_upload_is_held_only_once(gateway):
    tracemalloc.start()
    try:
        status, _, answer = await gateway.handle(
            "POST", "/v2/documents", MULTIPART, pieces(HEAD, *[MEGABYTE] * 40, TAIL)
        )
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (status, json.loads(answer)["metadata"]["size"]) == (201, 40 * 2**20)
    assert peak < 50 * 2**20


async def test_full_store_refuses_early_and_has_room_again_after_a_deletion(gateway, monkeypatch):
    async def upload(*content):
        return (await gateway.handle("POST", "/v2/documents?documentId=a", MULTIPART, pieces(HEAD, *content, TAIL)))[0]

    monkeypatch.setattr(document_store, "MAX_STORED_BYTES", 3 * 2**20)
    assert await upload(MEGABYTE, MEGABYTE) == 201
    assert await upload(MEGABYTE, MEGABYTE, AssertionError("read past the limit")) == 413
    assert (await gateway.handle("DELETE", "/v2/documents/a", None, b""))[0] == 204
    assert await upload(MEGABYTE, MEGABYTE) == 201


async def test_upload_that_breaks_off_stores_nothing(gateway):
    assert (await gateway.handle("POST", "/v2/documents?documentId=a", MULTIPART, HEAD + b"half"))[0] == 400
    with pytest.raises(OSError, match="the disk"):
        await gateway.handle("POST", "/v2/documents?documentId=a", MULTIPART, pieces(HEAD, OSError("the disk")))
    assert (await gateway.handle("DELETE", "/v2/documents/a", None, b""))[0] == 404


async def test_document_expires_on_the_engines_clock(engine, http):
    engine.pin_clock(engine.now())
    metadata = json.dumps({"expiresAt": to_datetime(engine.now() + 1000).isoformat()})
    files = {"file": ("a", b"text"), "metadata": (None, metadata, "application/json")}
    reference = (await http.post("/documents", files=files, params={"documentId": "a/b ?ü"})).json()
    statuses = []
    for step in (999, 1):
        engine.advance(step)
        answer = await http.get("/documents/a%2Fb%20%3F%C3%BC", params={"contentHash": reference["contentHash"]})
        statuses.append(answer.status_code)
    assert statuses == [200, 404]
