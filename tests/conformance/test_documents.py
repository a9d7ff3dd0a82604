"""Documents. A cluster needs a document store for these tests."""

import json

import pytest

from tests.conformance.cluster import checked, present
from tests.conformance.pages import follows

CONTENT = bytes(range(256)) * 2000 + b"\r\n--\r\n"


@pytest.fixture
def upload(cluster):
    uploaded = []

    def send(status=201, metadata=None, file=("photo.png", CONTENT, "image/png"), **query):
        described = metadata and (None, json.dumps(metadata), "application/json")
        files = present(file=file, metadata=described)
        uploaded.append(checked(cluster.http.post("/documents", files=files, params=query), status))
        return uploaded[-1]

    yield send
    for reference in uploaded:
        if "documentId" in reference:
            cluster.http.delete(f"/documents/{reference['documentId']}")


def download(cluster, reference, **query):
    named = {name: reference[name] for name in ("storeId", "contentHash")}
    return cluster.http.get(f"/documents/{reference['documentId']}", params=present(**named | query))


@follows("create-document")
def test_document_comes_back_as_it_was_sent(cluster, upload):
    reference = upload()
    metadata = reference["metadata"]
    assert reference["camunda.document.type"] == "camunda"
    assert (metadata["fileName"], metadata["contentType"], metadata["size"]) == ("photo.png", "image/png", len(CONTENT))
    answer = download(cluster, reference)
    assert (answer.content, answer.headers["content-type"]) == (CONTENT, "image/png")


@follows("create-document")
def test_metadata_overrides_what_the_file_part_says(upload):
    given = {"fileName": 'Größe "1".txt', "contentType": "text/plain", "customProperties": {"claim": 7}}
    assert upload(metadata=given)["metadata"].items() >= given.items()


@follows("create-document")
def test_document_id_can_be_chosen_once(cluster, upload):
    assert upload(documentId=cluster.name("mine"))["documentId"] == cluster.name("mine")
    upload(409, documentId=cluster.name("mine"))


@follows("create-document")
def test_upload_needs_a_file_and_a_known_store(upload):
    upload(400, file=None, metadata={"fileName": "a"})
    upload(400, storeId="no-such-store")


@follows("get-document")
@pytest.mark.parametrize("content_hash", [None, "0" * 64])
def test_download_needs_the_right_hash(cluster, upload, content_hash):
    assert download(cluster, upload(), contentHash=content_hash).status_code == 400


@follows("delete-document")
def test_deleted_document_is_gone(cluster, upload):
    reference = upload()
    cluster.call(f"/documents/{reference['documentId']}", status=204, method="DELETE")
    assert download(cluster, reference).status_code == 404
    cluster.call(f"/documents/{reference['documentId']}", status=404, method="DELETE")
