from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, create_model
from typing_extensions import TypedDict

from fastapi_zeebe import Variable, Variables
from fastapi_zeebe._contract.spelling import Spellings, folded, is_typo
from tests.contract.variables import FIRST, THEN, by_parameter, decide, misspelt, reads, sets
from tests.support import bpmn as b

pytestmark = pytest.mark.usefixtures("in_empty_folder")


@pytest.mark.parametrize("wrong", ["paymentID", "payment_id", "PaymentId", "paymentid", "paymnetId", "paymntId"])
def test_an_earlier_result_is_spelt_otherwise(wrong):
    model = b.process("p", FIRST, THEN)
    assert misspelt({"first": sets("paymentId"), "then": reads(wrong)}, model) == [("then", wrong, "paymentId")]
    assert misspelt({"first": sets(wrong), "then": reads("paymentId")}, model) == [("then", "paymentId", wrong)]
    assert misspelt({"first": sets(wrong), "then": reads(wrong)}, model) == []


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("orderId", "oderId"),
        ("orderId", "ordreId"),
        ("amount", "amout"),
        ("address", "adress"),
        ("contactId", "contcatId"),
        ("shippingCost", "shipingCost"),
        ("separator", "seperator"),
        ("color", "colour"),
        ("rechnungId", "rechnugnId"),
    ],
)
def test_a_slip_that_makes_no_word_is_a_typo(right, wrong):
    model = b.process("p", FIRST, THEN)
    assert misspelt({"first": sets(right), "then": reads(wrong)}, model) == [("then", wrong, right)]
    assert misspelt({"first": sets(wrong), "then": reads(right)}, model) == [("then", right, wrong)]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("orderId", "orderIds"),
        ("address1", "address2"),
        ("minAmount", "maxAmount"),
        ("contactId", "contractId"),
        ("county", "country"),
        ("shipped", "skipped"),
        ("approve", "approved"),
        ("approver", "approved"),
        ("valid", "invalid"),
        ("state", "estate"),
        ("trialEnd", "trailEnd"),
        ("amount", "account"),
        ("optionA", "optionB"),
        ("shippingCost", "shoppingCost"),
        ("dateFrom", "dateForm"),
        ("employer", "employee"),
        ("startDate", "startRate"),
        ("sender", "gender"),
        ("planId", "plantId"),
        ("payerId", "playerId"),
        ("cartId", "chartId"),
        ("tierId", "timerId"),
        ("bandId", "brandId"),
        ("saleId", "scaleId"),
        ("filerName", "filterName"),
        ("precioCompra", "precioCompara"),
        ("facturaAbonada", "facturaAbonado"),
        ("größe", "grüße"),
        ("名前", "名字"),
    ],
)
def test_names_that_only_look_alike_are_two_variables(one, other):
    assert misspelt({"first": sets(one), "then": reads(other)}, b.process("p", FIRST, THEN)) == []


@pytest.mark.parametrize(
    ("element", "at"),
    [
        (decide("=is_paid and true"), "gate"),
        (b.user_task("x", inputs={"y": "=is_paid"}), "x"),
        (b.catch_event("x", b.message("m", "=is_paid")), "x"),
        (b.task("x", loop=b.multi_instance("=is_paid")), "x"),
        (b.script_task("x", "=not(is_paid)"), "x"),
        (b.sub_process("s", b.user_task("x", inputs={"y": "=is_paid"})), "x"),
        (b.event_sub_process("e", b.start_event("on", b.timer("PT1H")), decide("=is_paid")), "gate"),
    ],
)
def test_the_model_reads_a_result_by_another_spelling(element, at):
    assert misspelt({"first": sets("isPaid")}, b.process("p", FIRST, element)) == [(at, "is_paid", "isPaid")]


@pytest.mark.parametrize(
    "condition",
    ['=note = "is_paid"', "=count(orders[is_paid]) > 0", "=some is_paid in flags satisfies is_paid", "=order.is_paid"],
)
def test_what_is_not_surely_a_variable_is_left_alone(condition):
    assert misspelt({"first": sets("isPaid")}, b.process("p", FIRST, decide(condition))) == []


def test_fields_are_compared_at_any_depth():
    class Line(BaseModel):
        unit_price: int

    class Bill(BaseModel):
        bill_lines: list[Line]

    def first() -> Bill: ...
    def then(bill_lines: list[create_model("Other", unit_pirce=int)]) -> None: ...

    wrong = decide("=sum(billLines.unit_price) > 1 and billLines.other = 1")
    assert misspelt({"first": first, "then": then}, b.process("p", FIRST, THEN, wrong)) == [
        ("then", "billLines.unitPirce", "billLines.unitPrice"),
        ("gate", "billLines.unit_price", "billLines.unitPrice"),
    ]


def test_the_keys_of_a_typed_dict_count():
    class Keys(TypedDict):
        order_id: int

    def first() -> Keys: ...

    assert misspelt({"first": first, "then": by_parameter}, b.process("p", FIRST, THEN)) == [
        ("then", "orderId", "order_id")
    ]
    assert misspelt({"first": first, "then": by_parameter}, b.process("p", FIRST, THEN), variable_case="preserve") == []


def test_input_mappings():
    def mapped(**inputs):
        return b.process("p", b.service_task("then", inputs=inputs))

    def exact(order: Annotated[str, Variable("orderId")]) -> None: ...
    def everything(variables: Annotated[dict, Variables()]) -> None: ...

    assert misspelt({"then": by_parameter}, mapped(orderID="=order.id")) == [("then", "orderId", "orderID")]
    assert misspelt({"then": by_parameter}, mapped(orderId="=orderID")) == []
    assert misspelt({"then": everything}, mapped(orderID="=order.id")) == []
    assert misspelt({"then": exact}, mapped(orderId="=order_id")) == []
    # The job still sees order_id, and a plain parameter refuses that.
    assert misspelt({"then": by_parameter}, mapped(orderId="=order_id")) == [("then", "orderId", "order_id")]


def test_output_mappings():
    def mapped(**outputs):
        return b.process("p", b.service_task("first", outputs=outputs), THEN)

    handlers = {"first": sets("paymentId"), "then": reads("paymentID")}
    assert misspelt(handlers, mapped(paymentID="=paymentId")) == []
    assert misspelt(handlers, mapped(paymentID="=payment_id")) == [("first", "payment_id", "paymentId")]
    assert misspelt(handlers, mapped(payment_id="=paymentId")) == [("then", "paymentID", "payment_id")]


def test_a_loops_item():
    model = b.process("p", b.sub_process("s", THEN, loop=b.multi_instance("=ids", "orderID")))
    assert misspelt({"then": by_parameter}, model) == [("then", "orderId", "orderID")]


def test_a_variable_of_the_start_is_read_in_two_spellings():
    waiting = b.catch_event("paid", b.message("m", "=order_id"))
    assert misspelt({"then": by_parameter}, b.process("p", THEN, waiting)) == [("paid", "order_id", "orderId")]
    handlers = {"first": reads("orderId"), "then": reads("ordreId"), "last": reads("orderId")}
    assert misspelt(handlers, b.process("p", FIRST, THEN, b.service_task("last"))) == [("then", "ordreId", "orderId")]


def test_spellings_that_never_meet_are_no_fault():
    handlers = {"first": sets("paymentId"), "then": reads("paymentID")}
    assert misspelt(handlers, b.process("p", THEN, FIRST)) == []
    assert misspelt(handlers, b.process("p", b.exclusive("g", b.when("=a", FIRST), b.otherwise(THEN)))) == []
    assert misspelt(handlers, b.process("p", FIRST), b.process("q", THEN)) == []
    local = b.task("x", inputs={"paymentId": "=1"})
    assert misspelt({"then": reads("paymentID")}, b.process("p", local, THEN)) == []


def test_calls_carry_variables_where_they_are_told_to():
    handlers = {"first": sets("paymentId"), "then": reads("paymentID")}
    fault = [("then", "paymentID", "paymentId")]
    for carried, expected in ((True, fault), (False, [])):
        down = b.process("p", FIRST, b.call_activity("x", "c", parent_variables=carried)), b.process("c", THEN)
        up = b.process("p", b.call_activity("x", "c", child_variables=carried), THEN), b.process("c", FIRST)
        assert misspelt(handlers, *down) == misspelt(handlers, *up) == expected


@pytest.mark.parametrize("between", [b.service_task("other"), b.call_activity("x", "unknown")])
def test_another_service_may_have_its_own_spelling_but_not_a_typo(between):
    model = b.process("p", FIRST, between, THEN)
    assert misspelt({"first": sets("paymentId"), "then": reads("payment_id")}, model) == []
    assert len(misspelt({"first": sets("paymentId"), "then": reads("paymnetId")}, model)) == 1


def test_a_handler_whose_result_is_not_known_may_set_any_spelling():
    def passes_on(answer: dict):
        return answer

    def sets_nothing(answer: dict) -> None:
        return None

    model = b.process("p", FIRST, b.service_task("between"), THEN)
    handlers = {"first": sets("paymentId"), "then": reads("payment_id")}
    assert misspelt(handlers | {"between": passes_on}, model) == []
    assert misspelt(handlers | {"between": sets_nothing}, model) == [("then", "payment_id", "paymentId")]


def test_a_message_may_have_its_own_spelling():
    model = b.process("p", FIRST, b.catch_event("paid", b.message("m", "=paymentId")), THEN)
    assert misspelt({"first": sets("paymentId"), "then": reads("payment_id")}, model) == []
    assert misspelt({"first": reads("paymentId"), "then": reads("payment_id")}, model) == []


def test_a_variable_in_use_before_the_other_is_set_came_with_the_start():
    model = b.process("p", b.service_task("before"), FIRST, THEN)
    assert misspelt({"before": reads("userID"), "first": sets("userId"), "then": reads("userID")}, model) == []


def test_in_a_loop_what_counts_is_which_comes_first():
    again = b.exclusive("gate", b.when("=not(is_paid)", b.goto("first")), b.otherwise())
    assert misspelt({"first": sets("isPaid")}, b.process("p", FIRST, again)) == [("gate", "is_paid", "isPaid")]
    again = b.exclusive("gate", b.when("=more", b.goto("then")), b.otherwise())
    assert misspelt({"first": sets("isPaid"), "then": reads("is_paid")}, b.process("p", THEN, FIRST, again)) == []


@given(st.lists(st.text("abeiI_1", min_size=4, max_size=8), max_size=12), st.data())
def test_the_index_finds_what_comparing_every_pair_finds(names, data):
    for name in names[:]:
        at = data.draw(st.integers(0, len(name) - 2))
        names += [name[:at] + name[at + 1 :], name[:at] + name[at + 1] + name[at] + name[at + 2 :]]
    spellings = Spellings(names)
    for name in filter(folded, names):
        expected = {other for other in names if folded(other) == folded(name) or is_typo(name, other)} - {name}
        assert set(spellings.near(name)) == expected
