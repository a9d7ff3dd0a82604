"""Storing files, and passing their references through a process."""

import asyncio
import base64
import gzip
import hashlib
import io
import json
import os
import tracemalloc
from typing import Annotated

import pytest
from fastapi import Depends, UploadFile
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ValidationError

from fastapi_zeebe import Document, NotFound, OutcomeUnknown, Zeebe, ZeebeClient, get_client
from fastapi_zeebe.testing import Harness
from tests.client.engines import WORK, checked_engine
from tests.client.sites import Guarded, listening
from tests.support.gateway import answer, lose_answer
from tests.support.running import app_with

pytestmark = pytest.mark.anyio

Client = Annotated[ZeebeClient, Depends(get_client)]
CONTENT = bytes(range(256)) * 5000
NO_LEADER = answer(503, b'{"title": "UNAVAILABLE"}')


@pytest.fixture
async def door():
    async with checked_engine() as door:
        yield door


@pytest.fixture
async def client(door):
    async with ZeebeClient(rest_address=door.address) as client:
        yield client


class Pipe(io.RawIOBase):
    def __init__(self):
        self.readinto = io.BytesIO(CONTENT).readinto


@pytest.mark.parametrize("kind", ["bytes", "path", "text path", "file", "gzip", "pipe"])
async def test_every_source_arrives_whole_though_the_upload_is_repeated(door, client, tmp_path, kind):
    path = tmp_path / "scan.pdf"
    path.write_bytes(gzip.compress(CONTENT) if kind == "gzip" else CONTENT)
    door.inject("documents", NO_LEADER, times=1)
    with (gzip.open if kind == "gzip" else open)(path, "rb") as file:
        file.read(10)
        source = {"bytes": CONTENT, "path": path, "text path": str(path), "pipe": Pipe()}.get(kind, file)
        document = await client.upload_document(source)
        assert not file.closed
    named = ("document", "application/octet-stream") if kind in ("bytes", "pipe") else ("scan.pdf", "application/pdf")
    assert (document.name, document.content_type, document.size) == (*named, len(CONTENT))
    assert await client.read_document(document) == CONTENT
    assert b"".join([chunk async for chunk in client.stream_document(document)]) == CONTENT


async def test_an_empty_file(client):
    document = await client.upload_document(b"")
    assert (document.size, await client.read_document(document)) == (0, b"")


@pytest.mark.parametrize("name", ['a"; name="x', "two\r\nContent-Type: text/html", "Zoë 発注 50%.txt", "..\\..\\x"])
async def test_a_name_stays_text(door, client, name):
    document = await client.upload_document(b"x", name=name)
    assert document.name == name
    head = door.seen("documents")[0].content.split(b'name="file"')[1].split(b"\r\n\r\n")[0]
    assert (head.count(b'"'), head.count(b"\r\n")) == (2, 1)
    disposition = document.download_headers["content-disposition"]
    assert disposition.isascii()
    assert not set(disposition.partition("''")[2]) & set('"\\\r\n; ')


async def test_what_is_not_a_binary_file_is_refused(client, tmp_path):
    with pytest.raises(TypeError, match="binary mode"):
        await client.upload_document(io.StringIO("text"))
    with pytest.raises(FileNotFoundError):
        await client.upload_document(tmp_path / "missing")
    with pytest.raises(ValueError, match="content_type"):
        await client.upload_document(b"", content_type="text/html\r\nx: y")


async def test_a_deletion_whose_answer_is_lost_succeeds_once(door, client):
    document = await client.upload_document(b"x")
    door.inject(f"{document.id}?storeId={document.store_id}", lose_answer, times=1)
    await client.delete_document(document)
    assert [request.method for request in door.requests].count("DELETE") == 2
    for call in (client.delete_document, client.read_document, client.stream_document):
        with pytest.raises(NotFound):
            await call(document)


async def test_an_upload_is_sent_again_with_new_credentials():
    tokens = iter(["old", "new", "new"])

    async def auth():
        return {"authorization": next(tokens)}

    async with (
        Guarded(lambda headers: headers["authorization"] == "new").serving() as site,
        ZeebeClient(rest_address=site.address, auth=auth) as client,
    ):
        assert await client.read_document(await client.upload_document(CONTENT)) == CONTENT
    assert site.refusals == 1


async def test_a_download_that_is_cut_short_is_an_error():
    async def serve(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 10\r\n\r\nhalf")

    async with listening(serve) as port, ZeebeClient(rest_address=f"http://127.0.0.1:{port}") as client:
        with pytest.raises(OutcomeUnknown):
            [chunk async for chunk in client.stream_document(Document(documentId="d"))]


async def test_100_mb_take_a_few_mb_of_memory_each_way(tmp_path):
    size, block = 100 * 2**20, bytes(2**18)

    async def serve(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        if head.startswith(b"POST"):
            left = length = int(head.lower().split(b"content-length: ")[1].split()[0])
            while left:
                left -= len(await reader.read(len(block)))
            body = json.dumps({"documentId": "d", "metadata": {"size": length}}).encode()
            writer.write(b"HTTP/1.1 201 OK\r\nconnection: close\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body))
        else:
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n" % size)
            for _ in range(size // len(block)):
                writer.write(block)
                await writer.drain()

    path = tmp_path / "large"
    path.touch()
    os.truncate(path, size)
    async with listening(serve) as port, ZeebeClient(rest_address=f"http://127.0.0.1:{port}") as client:
        await client.upload_document(b"loads the modules")
        tracemalloc.start()
        try:
            document = await client.upload_document(path)
            received = sum([len(chunk) async for chunk in client.stream_document(document)])
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
    assert document.size > received == size
    assert peak < 8 * 2**20


async def test_a_download_that_is_left_early_frees_its_connection():
    closed = asyncio.Event()

    async def serve(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: 10\r\n\r\nhalf")
        await reader.read()
        closed.set()

    async with listening(serve) as port, ZeebeClient(rest_address=f"http://127.0.0.1:{port}") as client:
        await client.stream_document(Document(documentId="d"))
        await asyncio.wait_for(closed.wait(), 10)


class Evidence(BaseModel):
    best_photo: Document
    other_photos: list[Document] = []


@pytest.mark.parametrize("variable_case", ["camel", "preserve"])
def test_a_reference_passes_from_a_route_through_a_handler_unchanged(variable_case):
    zeebe = Zeebe(variable_case=variable_case)
    app, stored = app_with(zeebe), []

    @app.post("/claims")
    async def file_claim(photo: UploadFile, client: Client) -> str:
        stored.append(await client.upload_document(photo, time_to_live=60))
        return (await client.start_process("order", {"photo": stored[0]})).key

    @app.get("/photo")
    async def download(client: Client) -> StreamingResponse:
        return StreamingResponse(await client.stream_document(stored[0]), headers=stored[0].download_headers)

    @zeebe.job("work", result="evidence")
    def inspect(photo: Document, client: Client) -> Evidence:
        assert client.sync.read_document(photo) == b"".join(client.sync.stream_document(photo)) == CONTENT
        return Evidence(best_photo=photo)

    with Harness(app) as h:
        h.deploy(WORK)
        key = h.http.post("/claims", files={"photo": ("döor.png", CONTENT, "image/png")}).json()
        variables = h.client.get_process(key).variables
        assert variables["photo"] in variables["evidence"].values()
        assert variables["photo"].keys() == {
            "camunda.document.type",
            "storeId",
            "documentId",
            "contentHash",
            "metadata",
        }
        assert variables["photo"]["contentHash"] == hashlib.sha256(CONTENT).hexdigest()
        response = h.http.get("/photo")
        assert (response.content, response.headers["content-type"]) == (CONTENT, "image/png")
        assert response.headers["content-disposition"] == "attachment; filename*=utf-8''d%C3%B6or.png"
        h.advance(61)
        assert h.http.get("/photo").status_code == 404


def test_a_reference_that_a_form_or_a_connector_wrote():
    zeebe = Zeebe()

    @zeebe.job("work")
    async def inspect(photo: Document, client: Client):
        return {"text": (await client.read_document(photo)).decode(), "name": photo.name, "again": photo}

    with Harness(app_with(zeebe)) as h:
        reference = h.client.upload_document(b"hello", name="a.txt").model_dump()
        reference["metadata"] |= {"expiresAt": "2030-01-02T03:04+01:00[Europe/Berlin]", "customProperties": {"a_b": 1}}
        picked = h.run_job("work", {"photo": [reference]})
        assert picked.variables == {"text": "hello", "name": "a.txt", "again": reference}
        bare = h.run_job("work", {"photo": reference | {"metadata": None, "storeId": None}})
        assert bare.variables["name"] == reference["documentId"]


@pytest.mark.parametrize(
    "reference",
    [
        {"camunda.document.type": "external", "url": "https://files.example/a"},
        {"camunda.document.type": "inline", "content": base64.b64encode(b"x").decode()},
        [{"documentId": "a"}, {"documentId": "b"}],
        {"documentId": ".."},
    ],
)
def test_what_is_not_one_stored_document_is_refused(reference):
    with pytest.raises(ValidationError):
        Document.model_validate(reference)
