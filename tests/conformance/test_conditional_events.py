import pytest

from tests.conformance.pages import follows
from tests.support import bpmn as b

pytestmark = follows("conditional-events", since=(8, 9))
IN_STOCK = b.conditional("=stock > 0")


def test_catch_event_passes_at_once_if_its_condition_holds(cluster):
    cluster.run(b.catch_event("c", IN_STOCK), stock=1).completes()


@pytest.mark.parametrize("condition", ["=stock > 0", "=stock", "=assert(stock, stock = 1) = 1"])
def test_condition_that_gives_no_boolean_waits_without_an_incident(cluster, condition):
    instance = cluster.run(b.catch_event("c", b.conditional(condition)), stock="none").waits_at("c")
    assert instance.search("incidents") == []


def test_another_branchs_result_lets_a_catch_event_pass(cluster):
    instance = cluster.run(b.parallel("g", b.catch_event("c", IN_STOCK), b.service_task("fill"))).waits_at("c", "fill")
    cluster.work("fill", stock=1)
    instance.completes()


def test_condition_can_win_at_an_event_based_gateway(cluster):
    instance = cluster.run(b.event_gateway("g", b.catch_event("c", IN_STOCK), b.catch_event("t", b.timer("P9D"))))
    instance.waits_at("g").set(instance.key, {"stock": 1})
    instance.completes().passed("c").never_reached("t")


def test_activitys_own_result_does_not_fire_its_boundary_event(cluster):
    instance = cluster.run(b.service_task("fill", boundaries=[b.boundary("on", IN_STOCK)]))
    cluster.work("fill", stock=1)
    instance.completes().never_reached("on")


def test_non_interrupting_event_fires_once_for_each_command_that_changes_a_value(cluster):
    start = b.start_event("on", b.conditional("=x > 0 and y > 0"), interrupting=False)
    instance = cluster.run(b.service_task("a"), b.event_sub_process("e", start)).waits_at("a")
    for variables in ({"x": 1, "y": 1}, {"x": 1}, {"x": 2}):
        instance.set(instance.key, variables)
    instance.waits_at("a").passed("e", "e")


def test_outer_scope_interrupts_before_an_inner_one_fires(cluster):
    task = b.service_task("a", boundaries=[b.boundary("inner", IN_STOCK, interrupting=False)])
    instance = cluster.run(task, b.event_sub_process("e", b.start_event("outer", IN_STOCK))).waits_at("a")
    instance.set(instance.key, {"stock": 1})
    instance.completes().passed("e").never_reached("inner")


def test_only_the_latest_version_starts(cluster):
    for end in ("old", "new"):
        cluster.deploy(b.process("p", b.start_event("s", IN_STOCK), b.end_event(end)))
    cluster.command("/conditionals/evaluation", variables={"stock": 1})
    [instance] = cluster.instances("p", 1)
    instance.completes().passed("new")


@pytest.mark.parametrize(
    "row",
    [
        [b.catch_event("c", b.conditional("stock > 0"))],
        [b.catch_event("c", b.conditional("=true", "delete"))],
        [b.start_event("a", IN_STOCK), b.start_event("b", IN_STOCK)],
    ],
    ids=["not FEEL", "unknown change", "same start twice"],
)
def test_invalid_conditional_event_is_refused(cluster, row):
    cluster.refuses(*row)
