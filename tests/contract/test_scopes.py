"""A variable is seen only where the engine would show it."""

import pytest
from pydantic import BaseModel

from fastapi_zeebe import AdHocResult
from tests.contract.variables import FIRST, THEN, by_parameter, decide, misspelt, reads, sets
from tests.support import bpmn as b

pytestmark = pytest.mark.usefixtures("in_empty_folder")

HANDLERS = {"first": sets("paymentId"), "then": reads("paymentID")}
FAULT = [("then", "paymentID", "paymentId")]
OTHER = b.service_task("other")
CHILD = b.process("c", FIRST)


def collecting(source):
    return b.multi_instance("=[1, 2]", "i", output=("all", source))


@pytest.mark.parametrize(
    "around",
    [
        lambda name: b.service_task("first", loop=collecting(f"={name}")),
        lambda name: b.service_task("first", loop=collecting(f"={name}.value")),
        lambda name: b.service_task("first", loop=b.multi_instance("=[1]", name)),
        lambda name: b.service_task("first", inputs={name: "=1"}),
        lambda name: b.service_task("first", outputs={"paymentId": "=paymentId"}, loop=collecting(f"={name}")),
        lambda name: b.sub_process("s", FIRST, loop=collecting(f"={name}")),
        lambda name: b.sub_process("s", b.sub_process("i", FIRST), inputs={name: "=1"}),
        lambda name: b.sub_process("s", b.task("x", listeners=[("end", "first")]), inputs={name: "=1"}),
        lambda name: b.ad_hoc("s", FIRST, active='=["first"]', output=("all", f"={name}")),
    ],
)
def test_a_result_stays_in_the_nearest_scope_that_has_its_name(around):
    assert misspelt(HANDLERS, b.process("p", around("paymentId"), THEN)) == []
    assert misspelt(HANDLERS, b.process("p", around("unrelated"), THEN)) == FAULT


class Renamed(BaseModel):
    payment_id: int


def test_a_scripts_result_stays_there_too():
    script = b.script_task("x", "=1", "order_id")
    local = b.sub_process("s", script, inputs={"order_id": "=0"})
    assert misspelt({"then": by_parameter}, b.process("p", local, THEN)) == []
    assert misspelt({"then": by_parameter}, b.process("p", script, THEN)) == [("then", "orderId", "order_id")]


def test_within_that_scope_it_is_seen():
    assert misspelt(HANDLERS, b.process("p", b.sub_process("s", FIRST, THEN, loop=collecting("=paymentId")))) == FAULT
    mapped = b.sub_process("s", FIRST, decide("=paymentID = 1"), inputs={"paymentId": "=0"})
    assert misspelt({"first": sets("paymentId")}, b.process("p", mapped)) == [("gate", "paymentID", "paymentId")]


def test_a_boundary_event_is_outside_the_scope():
    late = [b.boundary("late", b.timer("PT1H"), THEN)]
    assert misspelt(HANDLERS, b.process("p", b.sub_process("s", FIRST, boundaries=late))) == FAULT
    local = b.sub_process("s", FIRST, boundaries=late, inputs={"paymentId": "=0"})
    assert misspelt(HANDLERS, b.process("p", local)) == []


@pytest.mark.parametrize(
    "element",
    [
        b.service_task("x", "first", loop=collecting("=paymentID")),
        b.ad_hoc("x", FIRST, active='=["first"]', output=("all", "=paymentID")),
    ],
)
def test_a_result_is_collected_by_another_spelling(element):
    assert misspelt({"first": sets("paymentId")}, b.process("p", element)) == [("x", "paymentID", "paymentId")]


def test_what_an_error_ends_does_not_go_on():
    failing = b.exclusive("g", b.when("=bad", FIRST, b.end_event("fail", b.error("E"))), b.otherwise())
    assert misspelt(HANDLERS, b.process("p", b.sub_process("s", failing), THEN)) == []


@pytest.mark.parametrize("options", [{"outputs": {"kept": "=paymentId"}}, {"loop": collecting("=paymentId")}])
def test_a_call_may_keep_what_comes_back(options):
    assert misspelt(HANDLERS, b.process("p", b.call_activity("x", "c", **options), THEN), CHILD) == []


def test_a_calls_mappings_are_compared_with_the_called_process():
    taking = b.process("p", b.call_activity("x", "c", outputs={"kept": "=paymentID"}))
    assert misspelt({"first": sets("paymentId")}, taking, CHILD) == [("x", "paymentID", "paymentId")]
    giving = b.process("p", b.call_activity("x", "c", inputs={"paymentId": "=1"}, parent_variables=False))
    assert misspelt({"then": reads("paymentID")}, giving, b.process("c", THEN)) == FAULT


def test_a_call_may_give_the_called_process_its_own_spelling():
    call = b.call_activity("x", "c", inputs={"paymentID": "=paymentId"})
    assert misspelt(HANDLERS, b.process("p", FIRST, call), b.process("c", THEN)) == []


@pytest.mark.parametrize("first", [sets("paymentId"), reads("paymentId")])
def test_two_callers_of_one_process_share_nothing(first):
    callers = b.process("p", FIRST, b.call_activity("x", "c")), b.process("q", b.call_activity("y", "c"), THEN)
    assert misspelt(HANDLERS | {"first": first}, *callers, b.process("c")) == []


def test_a_computed_call_may_mean_another_process():
    assert misspelt(HANDLERS, b.process("p", FIRST, b.call_activity("x", "=which")), b.process("c", THEN)) == []


def test_another_service_may_work_in_a_sub_process_or_a_called_one():
    assert misspelt(HANDLERS, b.process("p", FIRST, b.sub_process("s", OTHER), THEN)) == []
    assert misspelt(HANDLERS, b.process("p", b.sub_process("s", OTHER, FIRST), THEN)) == FAULT
    call = b.call_activity("x", "c")
    assert misspelt(HANDLERS, b.process("p", FIRST, call, THEN), b.process("c", OTHER)) == []
    assert misspelt(HANDLERS, b.process("p", FIRST, call, THEN), b.process("c")) == FAULT
    assert misspelt(HANDLERS, b.process("p", call, THEN), b.process("c", OTHER, FIRST)) == FAULT


def test_another_service_may_work_in_a_parallel_branch():
    assert misspelt(HANDLERS, b.process("p", b.parallel("g", FIRST, OTHER), THEN)) == []
    assert misspelt(HANDLERS, b.process("p", OTHER, b.parallel("g", FIRST, b.task("x")), THEN)) == FAULT


def test_a_mapping_is_for_nothing_even_where_the_handler_finds_its_variable():
    model = b.process("p", FIRST, b.service_task("then", inputs={"paymentID": "=1"}))
    assert misspelt(HANDLERS | {"then": reads("paymentId")}, model) == [("then", "paymentId", "paymentID")]


def test_a_start_listener_or_an_ad_hoc_job_may_give_any_spelling():
    def choose() -> AdHocResult: ...

    assert misspelt(HANDLERS, b.process("p", FIRST, b.service_task("then", listeners=[("start", "other")]))) == []
    assert misspelt(HANDLERS | {"choose": choose}, b.process("p", FIRST, b.ad_hoc("s", THEN, type="choose"))) == []


@pytest.mark.parametrize("event", ["start", "end"])
def test_listeners_run_in_turn(event):
    def listened(*types):
        return b.process("p", b.task("x", listeners=[(event, each) for each in types]))

    def renames() -> Renamed: ...

    assert misspelt(HANDLERS, listened("first", "then")) == [("x", "paymentID", "paymentId")]
    assert misspelt(HANDLERS, listened("then", "first")) == []
    assert misspelt({"both": (renames, {"fetch_variables": ["paymentID"]})}, listened("both")) == []


@pytest.mark.parametrize(
    "build",
    [
        lambda **options: b.script_task("x", "=paymentID", **options),
        lambda **options: b.receive_task("x", b.message("m", "=paymentID"), **options),
        lambda **options: b.user_task("x", assignee="=paymentID", **options),
        lambda **options: b.user_task("x", priority="=paymentID", **options),
        lambda **options: b.user_task("host", boundaries=[b.boundary("x", b.timer("=paymentID"))], **options),
        lambda inputs: b.user_task("x", inputs=inputs | {"copy": "=paymentID"}),
    ],
)
def test_an_elements_expressions_see_its_input_mappings(build):
    handlers = {"first": sets("paymentId")}
    assert misspelt(handlers, b.process("p", FIRST, build(inputs={"paymentID": "=1"}))) == []
    assert misspelt(handlers, b.process("p", FIRST, build(inputs={}))) == [("x", "paymentID", "paymentId")]


def test_a_key_is_evaluated_before_the_scope_that_listens_has_set_anything():
    handlers, key = {"first": sets("paymentId")}, b.message("m", "=paymentID")
    listening = b.event_sub_process("e", b.start_event("x", key))
    assert misspelt(handlers, b.process("p", FIRST, listening)) == []
    assert misspelt(handlers, b.process("p", b.sub_process("s", FIRST, boundaries=[b.boundary("x", key)]))) == []
    later = b.sub_process("s", b.task("t"), listening)
    assert misspelt(handlers, b.process("p", FIRST, later)) == [("x", "paymentID", "paymentId")]


class Line(BaseModel):
    unit_price: int


def price() -> Line: ...


PRICE = {"first": (price, {"result": "line"})}
WRONG_FIELD = decide("=line.unit_price > 1")


@pytest.mark.parametrize(
    "row",
    [
        [b.sub_process("s", WRONG_FIELD, loop=b.multi_instance("=lines", "line"))],
        [b.script_task("x", "=lines[1]", "line"), WRONG_FIELD],
        [decide("=line != null and (some line in lines satisfies line.unit_price > 1)")],
        [decide("=count(for line in [line, spare] return line.unit_price) > 1")],
        [decide("={was: line, line: spare, dear: line.unit_price > 1}.dear")],
        [decide("={dear: function(line) line.unit_price > 1, is: dear(line.spare)}.is")],
    ],
)
def test_another_value_of_the_same_name_has_its_own_fields(row):
    assert misspelt(PRICE, b.process("p", FIRST, *row)) == []


def test_the_fields_are_those_of_the_latest_value():
    model = b.process("p", b.script_task("x", "=null", "line"), FIRST, WRONG_FIELD)
    assert misspelt(PRICE, model) == [("gate", "line.unit_price", "line.unitPrice")]


def test_what_an_end_listener_reads_before_it_sets_the_other_came_with_the_start():
    def renames() -> Renamed: ...

    handlers = {"both": (renames, {"fetch_variables": ["paymentID"]}), "then": reads("paymentID")}
    assert misspelt(handlers, b.process("p", b.task("x", listeners=[("end", "both")]), THEN)) == []
