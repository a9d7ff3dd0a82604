"""A marker goes into variables, mapping keys and exception texts, and may come out only in the app's own traceback."""

import logging
from decimal import Decimal
from typing import Annotated, Literal

import pytest
from fastapi import Depends, HTTPException
from pydantic import BaseModel, ConfigDict, Field, field_validator

from fastapi_zeebe import BpmnError, NotFound, Variables, Zeebe
from tests.support.running import until

pytestmark = pytest.mark.anyio

MARKER = "xyzzy4111"


class Card(BaseModel):
    model_config = ConfigDict(extra="forbid")
    kind: Literal["card"] = "card"
    card_number: int


class Cash(BaseModel):
    kind: Literal["cash"]


class Checked(BaseModel):
    secret: str

    @field_validator("secret")
    @classmethod
    def refuse(cls, value):
        raise ValueError(f"{value} is wrong")


def leaky_dependency(secret: str):
    yield
    raise RuntimeError(secret)


async def wrong_type(secret: int): ...
async def wrong_field(payment: Card): ...
async def wrong_tag(tagged: Annotated[Card | Cash, Field(discriminator="kind")]): ...
async def wrong_member(payment: Card | Cash): ...
async def wrong_mapping_value(by_name: dict[str, int]): ...
async def wrong_mapping_key(by_name: dict[int, str]): ...
async def wrong_whole(everything: Annotated[Checked, Variables()]): ...
async def failing_dependency(_: Annotated[None, Depends(leaky_dependency)]): ...


async def raises(secret: str):
    raise ValueError(secret)


async def exits(secret: str):
    raise SystemExit(secret)


async def http_error(secret: str):
    raise HTTPException(404, secret)


async def http_outage(secret: str):
    raise HTTPException(503, secret)


async def invalid_result(secret: str) -> Card:
    return {"card_number": secret, secret: 1}


async def unsendable_result(secret: str):
    return {"totals": {secret: Decimal("NaN")}}


async def unsendable_error(secret: str):
    raise BpmnError("NO", variables={"totals": [{secret: 2**70}]})


async def not_variables(secret: str):
    return secret


HANDLERS = [
    *(wrong_type, wrong_field, wrong_tag, wrong_member, wrong_mapping_value, wrong_mapping_key, wrong_whole),
    *(failing_dependency, raises, exits, http_error, http_outage),
    *(invalid_result, unsendable_result, unsendable_error, not_variables),
]
VARIABLES = {
    "secret": MARKER,
    "payment": {"cardNumber": MARKER, MARKER: MARKER},
    "tagged": {"kind": MARKER},
    "byName": {MARKER: MARKER},
}


async def test_the_marker_shows_only_in_the_apps_own_traceback(stage, telemetry, caplog):
    caplog.set_level(logging.DEBUG, "fastapi_zeebe")
    zeebe = Zeebe(**telemetry.settings)
    for handler in HANDLERS:
        zeebe.job(handler.__name__)(handler)
    jobs = [stage.jobs(handler.__name__, 1, VARIABLES, retries=1)[0] for handler in HANDLERS]
    async with stage.replica(zeebe) as http:
        await until(lambda: all(job.report for job in jobs))
        with pytest.raises(NotFound):
            await zeebe.client.correlate_message("nobody", MARKER, VARIABLES)
        told = [(await http.get(f"/health/{name}")).text for name in ("live", "ready")]
        told += [repr(telemetry.points()), repr(zeebe.job_types())]
    incidents = [incident.message for incident in stage.engine.incidents.values()]
    assert len(incidents) == len(HANDLERS)
    told += incidents + [span.to_json() for span in telemetry.spans]
    for record in caplog.records:
        told.append(repr({**vars(record), "exc_info": None, "exc_text": None}))
        assert record.exc_info is None or record.name == "fastapi_zeebe.app"
    assert [text for text in told if MARKER in text] == []
    assert f"ValueError: {MARKER}" in caplog.text


async def test_error_details_sends_the_text_too(stage):
    zeebe = Zeebe(error_details=True)
    zeebe.job("a")(raises)
    [job] = stage.jobs("a", 1, VARIABLES)
    async with stage.replica(zeebe):
        await until(lambda: job.report)
    assert job.report.message.endswith(f"in raises: {MARKER}")
