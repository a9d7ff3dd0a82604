"""Nothing that one job sets in a context variable or a scope reaches another."""

import logging
from contextvars import ContextVar

import pytest
import sentry_sdk
import structlog
from fastapi import Depends
from sentry_sdk.integrations.dedupe import DedupeIntegration
from sentry_sdk.integrations.logging import LoggingIntegration
from sentry_sdk.transport import Transport

from fastapi_zeebe import BpmnError, Incident, Retry, Zeebe
from fastapi_zeebe.testing import Harness
from tests.support.running import app_with

user = ContextVar("user", default=None)


def as_handler(function, kind):
    async def on_the_loop(name: str | None = None):
        return function(name)

    def on_a_thread(name: str | None = None):
        return function(name)

    return on_the_loop if kind == "async" else on_a_thread


@pytest.mark.parametrize("kind", ["async", "def"])
def test_context_variables_and_structlog_start_afresh(kind):
    def work(name):
        seen = {"user": user.get(), "bound": structlog.contextvars.get_contextvars()}
        user.set(name)
        structlog.contextvars.bind_contextvars(user=name)
        return seen

    zeebe = Zeebe(concurrency=1)
    zeebe.job("work")(as_handler(work, kind))
    with Harness(app_with(zeebe)) as h:
        for name in ("kim", "lee"):
            assert h.run_job("work", {"name": name}).variables == {"user": None, "bound": {}}


@pytest.fixture(params=["default integrations", "events from logs"])
def events(request):
    """sentry-sdk 2 makes events of error logs by default, and 3 does not."""
    events = []

    class Collector(Transport):
        def capture_envelope(self, envelope):
            events.extend(filter(None, [envelope.get_event()]))

    integrations = [LoggingIntegration(event_level=40)] if request.param == "events from logs" else []
    integrations.append(DedupeIntegration())
    # The framework integrations patch FastAPI for good, which would reach other tests.
    options = {"default_integrations": False, "auto_enabling_integrations": False, "integrations": integrations}
    sentry_sdk.init("http://key@127.0.0.1/1", transport=Collector(), **options)
    yield events
    sentry_sdk.get_client().close()
    sentry_sdk.get_global_scope().set_client(None)


@pytest.mark.parametrize("retries", [1, 3])
@pytest.mark.parametrize("kind", ["async", "def"])
def test_sentry_gets_one_event_for_a_failed_job_with_its_context_alone(events, kind, retries):
    def work(name):
        if name:
            sentry_sdk.set_user({"id": name})
            sentry_sdk.set_tag(name, "was here")
        if name != "kim":
            raise ValueError("declined")

    zeebe = Zeebe()
    zeebe.job("work", dependencies=[Depends(lambda: None)])(as_handler(work, kind))
    with Harness(app_with(zeebe)) as h:
        for name in ("kim", None, "lee"):
            h.run_job("work", {"name": name}, retries=retries)
    assert [(event.get("user"), event["tags"]) for event in events] == [
        (None, {"job_type": "work"}),
        ({"id": "lee"}, {"job_type": "work", "lee": "was here"}),
    ]
    assert {event["exception"]["values"][-1]["type"] for event in events} == {"ValueError"}
    assert {event["transaction"] for event in events} == {"work"}
    assert len({event["contexts"]["trace"]["trace_id"] for event in events}) == 2


def test_sentry_gets_one_event_if_the_handler_logs_its_error_and_raises_it(events):
    class Declined(Exception):
        pass

    zeebe = Zeebe()

    @zeebe.job("work")
    async def work():
        try:
            raise Declined
        except Declined:
            logging.getLogger("shop").exception("the card was declined")
            raise

    with Harness(app_with(zeebe)) as h:
        h.run_job("work", retries=1)
    assert len(events) == 1


@pytest.mark.parametrize(("error", "count"), [(Retry("busy"), 0), (BpmnError("NO"), 0), (Incident("look"), 1)])
def test_sentry_hears_of_a_chosen_outcome_only_if_it_is_an_incident(events, error, count):
    zeebe = Zeebe()

    @zeebe.job("work")
    async def work():
        raise error

    with Harness(app_with(zeebe)) as h:
        h.run_job("work")
    assert len(events) == count
