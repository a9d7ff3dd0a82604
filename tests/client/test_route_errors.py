"""Which of the client's errors a route answers by itself, and which it leaves alone."""

from typing import Annotated

import pytest
from fastapi import BackgroundTasks, Depends
from fastapi.responses import JSONResponse
from pydantic import BaseModel

from fastapi_zeebe import (
    Document,
    NotFound,
    Page,
    ProcessStatus,
    UserTaskRow,
    Zeebe,
    ZeebeClient,
    ZeebeError,
    get_client,
)
from fastapi_zeebe.testing import Harness
from tests.support.bpmn import process, user_task
from tests.support.running import app_with

Client = Annotated[ZeebeClient, Depends(get_client)]


class Order(BaseModel):
    order_id: str


@pytest.fixture
def app():
    zeebe = Zeebe()
    app = app_with(zeebe)

    @app.get("/tasks")
    async def inbox(client: Client, after: str | None = None) -> Page[UserTaskRow]:
        return await client.search_user_tasks(state="CREATED").page(limit=1, after=after)

    @app.post("/tasks/{key}/claim")
    async def claim(key: str, user: str, client: Client) -> None:
        await client.assign_user_task(key, user)

    @app.post("/tasks/{key}/complete")
    def complete(key: str, zeebe: Annotated[Zeebe, Depends(zeebe)]) -> None:
        zeebe.client.sync.complete_user_task(key)

    @app.get("/orders/{key}")
    async def status(key: str, client: Client) -> ProcessStatus[Order]:
        return await client.get_process(key, model=Order, wait=0)

    @app.post("/call/{name}")
    async def call(name: str, client: Client) -> None:
        await getattr(client, name)("123")

    @zeebe.job("work")
    async def work(client: Client) -> None:
        await client.cancel_process("123")

    return app


@pytest.fixture
def h(app):
    with Harness(app) as h:
        h.deploy(process("order", user_task("review")))
        yield h


def test_a_second_claim_is_409_and_a_second_completion_404(h):
    h.client.start_process("order")
    key = h.http.get("/tasks").json()["items"][0]["key"]
    assert h.http.post(f"/tasks/{key}/claim?user=kim").status_code == 200
    taken = h.http.post(f"/tasks/{key}/claim?user=lee")
    assert (taken.status_code, taken.json()) == (409, {"detail": "The user task is not in a state that allows this"})
    assert h.http.post(f"/tasks/{key}/complete").status_code == 200
    again = h.http.post(f"/tasks/{key}/complete")
    assert (again.status_code, again.json()) == (404, {"detail": "The user task was not found"})


@pytest.mark.parametrize("key", ["123", "abc", "9" * 19, "9" * 5000, "-1", "١٢", "%2E%2E"], ids=lambda key: key[:20])
def test_any_key_of_no_instance_is_404(h, key):
    assert h.http.get(f"/orders/{key}").status_code == 404


def test_rows_are_returned_as_they_are_without_the_engines_answer(h, app):
    key = h.client.start_process("order", Order(order_id="A1")).key
    status = h.http.get(f"/orders/{key}").json()
    assert (status["waiting_at"], status["variables"]) == (["review"], {"order_id": "A1"})
    assert "raw" not in status
    assert "raw" not in h.http.get("/tasks").json()["items"][0]
    fields = app.openapi()["components"]["schemas"]["UserTaskRow"]["properties"]
    assert "due_date" in fields
    assert "raw" not in fields


def test_a_cursor_needs_no_quoting_and_a_damaged_one_is_400(h):
    for _ in range(2):
        h.client.start_process("order")
    cursor = h.http.get("/tasks").json()["next"]
    assert h.http.get(f"/tasks?after={cursor}").json()["next"] is None
    for damaged in (cursor[:-3], cursor[4:], "x", "é", '"},"filter":{}', "A" * 20_000):
        assert h.http.get("/tasks", params={"after": damaged}).status_code == 400


@pytest.mark.parametrize("name", ["start_process", "correlate_message", "complete_job", "evaluate_decision"])
def test_a_missing_process_message_job_or_decision_stays_an_error(h, name):
    with pytest.raises(NotFound):
        h.http.post(f"/call/{name}")


def test_a_job_sees_the_error_itself(h):
    assert isinstance(h.run_job("work").exception, NotFound)


@pytest.mark.parametrize("handled", [NotFound, ZeebeError])
def test_the_apps_own_handler_comes_first(app, handled):
    app.add_exception_handler(handled, lambda request, error: JSONResponse(error.subject, 410))
    with Harness(app) as h:
        response = h.http.get("/orders/123")
    assert (response.status_code, response.json()) == (410, "process instance")


def test_rows_and_references_work_as_bodies_too(app):
    @app.post("/echo")
    async def echo(document: Document, client: Client) -> tuple[Document, ProcessStatus]:
        return document, await client.get_process((await client.start_process("order", {"a": 1})).key)

    with Harness(app, deploy=process("order")) as h:
        reference = h.client.upload_document(b"x").model_dump()
        document, status = h.http.post("/echo", json=reference).json()
    assert (document, status["variables"]) == (reference, {"a": 1})


def test_a_route_that_uses_the_global_client_answers_in_the_same_way():
    zeebe = Zeebe()
    app = app_with(zeebe)

    @app.post("/cancel")
    def cancel() -> None:
        zeebe.client.sync.cancel_process("123")

    @app.post("/cancel-later")
    async def cancel_later(background: BackgroundTasks) -> None:
        background.add_task(zeebe.client.cancel_process, "123")

    with Harness(app) as h:
        assert h.http.post("/cancel").status_code == 404
        h.restart()
        assert h.http.post("/cancel").status_code == 404
        with pytest.raises(NotFound):  # The response has left by then.
            h.http.post("/cancel-later")
