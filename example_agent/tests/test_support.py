from datetime import timedelta

import pytest
from pydantic_ai.messages import ModelResponse, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from example_agent.jobs import get_model
from example_agent.main import app
from fastapi_zeebe.testing import Harness, assert_contract


@pytest.fixture
def h(monkeypatch):
    monkeypatch.delenv("SUPPORT_MODEL", raising=False)
    with Harness(app) as harness:
        yield harness


def ask(h, question):
    return h.http.post("/questions", json={"customer": "kim", "question": question}).json()["key"]


def answer_to(h, key):
    return h.http.get(f"/questions/{key}").json()["answer"]


def test_handlers_match_the_model():
    assert_contract(app)


def test_orders_are_looked_up_in_parallel(h):
    lookups = h.hold("look-up-order")
    key = ask(h, "Where are A1, A2 and B1?")
    assert len(lookups.jobs) == 3
    h.release(lookups.jobs[1])
    assert answer_to(h, key) is None
    h.release("look-up-order")
    assert answer_to(h, key) == "Order A1 is delivered. Order A2 is shipped. There is no such order."  # B1 is Sam's.


@pytest.mark.parametrize(
    ("approved", "ending"), [(True, "39.90 was refunded for order A1."), (False, "The refund was declined.")]
)
def test_a_refund_waits_for_days_and_through_a_restart(h, approved, ending):
    key = ask(h, "Please refund A1.")
    h.advance(timedelta(days=3))
    h.restart()
    ((task_key, refund),) = h.http.get("/refunds").json().items()
    assert refund == {"customer": "kim", "order_id": "A1", "reason": "Please refund A1."}
    h.http.post(f"/refunds/{task_key}", json={"approved": approved})
    assert answer_to(h, key) == f"Order A1 is delivered. {ending}"
    assert h.instance(key).assert_completed().passed.count("pay-refund") == approved


def test_a_person_takes_over_from_a_model_that_never_ends(h, monkeypatch):
    looping = FunctionModel(lambda *_: ModelResponse([ToolCallPart("look-up-order", {"orderId": "A1"})]))
    monkeypatch.setitem(app.dependency_overrides, get_model, lambda: looping)
    question = h.instance(ask(h, "Where is A1?")).assert_waiting_at("take-over")
    assert question.passed.count("look-up-order") == 5


def test_a_setting_names_another_model(h, monkeypatch):
    monkeypatch.setenv("SUPPORT_MODEL", "test")  # pydantic-ai's own, which calls every tool once.
    h.mock_user_task("refund", {"approved": False})
    assert "declined" in answer_to(h, ask(h, "Hello"))
