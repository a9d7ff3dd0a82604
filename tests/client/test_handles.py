"""Typed handles go wherever names go."""

from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

import pytest
from pydantic import BaseModel, PlainSerializer
from typing_extensions import TypedDict

from fastapi_zeebe import ConfigurationError, InvalidVariables, JobRouter, Zeebe, ZeebeClient
from tests.conformance.dmn import decisions, literal
from tests.support.bpmn import catch_event, message, process, script_task

pytestmark = pytest.mark.anyio


class Claim(BaseModel):
    claim_id: str
    amount: Decimal


@dataclass
class Settlement:
    paid_out: Decimal


class Score(BaseModel):
    risk_level: int


router = JobRouter()
quotes = router.process("quote", input=Claim, result=Settlement)
claims = router.process("claim", input=Claim)
settled = router.message("settled", Settlement)
scoring = router.decision("score", input=Claim, result=Score)
doubling = router.decision("double", result=int)
CLAIM = Claim(claim_id="C1", amount=Decimal("10.5"))


@pytest.fixture
async def client():
    async with ZeebeClient(rest_address="embedded") as client:
        await client.deploy(
            {
                "quote.bpmn": process("quote", script_task("pay", "=amount * 2", "paidOut")),
                "claim.bpmn": process("claim", catch_event("wait", message("settled", "=claimId"))),
                "score.dmn": decisions(literal("score", "{riskLevel: floor(amount)}"), literal("double", "n * 2")),
            }
        )
        yield client


async def test_results_have_the_declared_type(client):
    assert await client.start_process_and_wait(quotes, CLAIM) == Settlement(Decimal(21))
    assert await client.evaluate_decision(scoring, CLAIM) == Score(risk_level=10)
    assert await client.evaluate_decision(doubling, {"n": 4}) == 8
    with pytest.raises(InvalidVariables, match="double"):
        await client.evaluate_decision(doubling, {})


async def test_a_start_a_message_and_a_search_take_handles(client):
    instance = await client.start_process(claims, CLAIM)
    await client.start_process(quotes, CLAIM)
    await client.publish_message(settled, "C1", Settlement(Decimal(5)))
    [row] = (await client.search_process_instances(process_id=claims).page()).items
    assert (row.key, row.state) == (instance.key, "COMPLETED")
    assert (await client.get_process(row.key)).variables == {"claimId": "C1", "amount": 10.5, "paidOut": 5}


@pytest.mark.parametrize("payload", [{"claim_id": "C1", "amount": 1}, {"claimId": "C1", "amount": "1"}])
async def test_a_mapping_is_validated_in_either_spelling(client, payload):
    key = (await client.start_process(claims, payload)).key
    assert (await client.get_process(key)).variables == {"claimId": "C1", "amount": 1}


@pytest.mark.parametrize(
    ("payload", "problem"),
    [(Score(risk_level=1), "takes Claim, not Score"), (None, "'claimId' is missing"), ({"claimId": "x"}, "'amount'")],
)
async def test_another_payload_is_refused_before_it_is_sent(client, payload, problem):
    with pytest.raises(InvalidVariables, match=problem):
        await client.start_process(claims, payload)
    assert await client.search_process_instances().first() is None


async def test_a_typed_dict_is_validated_and_keeps_its_keys(client):
    class Filed(TypedDict):
        claimId: str
        exact_amount: Annotated[Decimal, PlainSerializer(str)]
        score: Score

    filed = JobRouter().process("claim", input=Filed)
    payload = {"claimId": "C1", "exact_amount": Decimal("1.10"), "score": Score(risk_level=1)}
    status = await client.get_process((await client.start_process(filed, payload)).key)
    assert status.variables == {"claimId": "C1", "exact_amount": "1.10", "score": {"riskLevel": 1}}
    with pytest.raises(InvalidVariables, match="takes Filed: variable 'exact_amount' is missing"):
        await client.start_process(filed, {"claimId": "C1"})


async def test_a_handle_of_another_kind_is_refused(client):
    with pytest.raises(TypeError, match="takes a process"):
        await client.start_process(settled, Settlement(Decimal(1)))


@pytest.mark.parametrize(
    "declare",
    [lambda zeebe: zeebe.process(""), lambda zeebe: zeebe.process("p", input=dict), lambda z: z.message("m", CLAIM)],
)
def test_a_bad_declaration_fails_at_once(declare):
    with pytest.raises(ConfigurationError):
        declare(Zeebe())
