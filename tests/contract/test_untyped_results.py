"""Results that only a handler's source tells of."""

from dataclasses import dataclass
from typing import Any

import pytest
from pydantic import BaseModel, Field

from tests.contract.support import found
from tests.support import bpmn as b

pytestmark = pytest.mark.usefixtures("in_empty_folder")

MODEL = b.process("p", b.service_task("pay"), b.service_task("ship"))


class Receipt(BaseModel):
    payment_id: str = Field("", serialization_alias="paymentId")


class Plain(BaseModel):
    payment_id: str = ""


def ship(payment_id: str) -> None: ...


def by_keywords():
    return dict(payment_id="1")  # noqa: C408 - the form under test


def by_name():
    result = {"payment_id": "1"}
    return result  # noqa: RET504 - the form under test


def key_by_key() -> dict[str, Any]:
    result: dict[str, Any] = {}
    result["payment_id"] = "1"
    return result


def dumped():
    return Receipt().model_dump(mode="json")


def dumped_later():
    receipt = Receipt()
    return receipt.model_dump()


def dumped_by_alias():
    return Receipt().model_dump(by_alias=True)


def renamed():
    result = {"payment_id": "1"}
    result["paymentId"] = result.pop("payment_id")
    return result


def passed_on(result: dict):
    return result


def as_model():
    return Plain()


@pytest.mark.parametrize("pay", [by_keywords, by_name, key_by_key, dumped, dumped_later])
def test_a_mapping_keeps_pythons_spelling(pay):
    assert found({"pay": pay, "ship": ship}, MODEL) == [("misspelt-variable", "ship", "paymentId", "payment_id")]


@pytest.mark.parametrize("pay", [dumped_by_alias, renamed, passed_on, as_model])
def test_what_is_right_or_unknown_is_not_reported(pay):
    assert found({"pay": pay, "ship": ship}, MODEL) == []


def test_a_model_has_the_engines_spelling():
    model = b.process("p", b.service_task("pay"), b.exclusive("g", b.when("=payment_id = null"), b.otherwise()))
    assert found({"pay": as_model}, model) == [("misspelt-variable", "g", "payment_id", "paymentId")]


def test_a_dataclass_that_it_makes_is_read():
    @dataclass
    class Slip:
        paymnet_id: str

    def pay():
        return Slip("1")

    assert found({"pay": pay, "ship": ship}, MODEL) == [("misspelt-variable", "ship", "paymentId", "paymnetId")]


def test_a_dict_inside_the_result_is_read():
    def pay():
        return {"receipt": {"payment_id": "1"}, "note": "paid"}

    def ship(receipt: Plain, note: Plain) -> None: ...

    assert [each[2:] for each in found({"pay": pay, "ship": ship}, MODEL)] == [
        ("receipt.paymentId", "receipt.payment_id")
    ]
