import pytest

from tests.conformance.pages import follows
from tests.support.bpmn import (
    boundary,
    catch_event,
    element,
    end_event,
    error,
    event_gateway,
    exclusive,
    goto,
    inclusive,
    message,
    otherwise,
    parallel,
    script_task,
    service_task,
    signal,
    task,
    timer,
    when,
)


def by_size(*more):
    return exclusive("g", when("=n > 100", task("huge")), when("=n > 10", task("big")), *more)


def lunch(*more):
    courses = [when(f'=list contains(courses, "{name}")', service_task(name)) for name in ("pasta", "steak")]
    return inclusive("g", *courses, *more)


def race():
    return event_gateway(
        "g",
        catch_event("paid", message("paid", "=order")),
        catch_event("late", timer("PT1H")),
        catch_event("closed", signal("closed")),
    )


@follows("exclusive-gateways")
@pytest.mark.parametrize(("n", "taken"), [(500, "huge"), (50, "big"), (5, "small")])
def test_exclusive_gateway_takes_the_first_true_flow_or_the_default(cluster, n, taken):
    instance = cluster.run(by_size(otherwise(task("small"))), n=n)
    instance.completes().passed(taken, "g-join").never_reached(*{"huge", "big", "small"} - {taken})


@follows("exclusive-gateways")
def test_default_flow_comes_last_wherever_it_stands(cluster):
    gateway = exclusive("g", otherwise(task("small")), when("=true", task("big")))
    cluster.run(gateway).completes().passed("big").never_reached("small")


@follows("exclusive-gateways")
def test_exclusive_gateway_with_no_true_flow_raises_an_incident(cluster):
    instance = cluster.run(by_size(), n=1)
    instance.resolve(instance.incident("CONDITION_ERROR", "g"), n=50).completes().passed("g", "big")


@follows("incidents")
def test_condition_that_is_not_boolean_raises_an_incident(cluster):
    instance = cluster.run(exclusive("g", when("=ok", task("yes")), otherwise(task("no"))), ok="yes")
    instance.resolve(instance.incident("EXTRACT_VALUE_ERROR", "g"), ok=False).completes().passed("no")


@follows("exclusive-gateways")
def test_exclusive_gateway_needs_conditions(cluster):
    cluster.refuses(exclusive("g", when("=ok", task("a")), task("b")))


@follows("expressions")
def test_condition_must_be_an_expression(cluster):
    cluster.refuses(exclusive("g", when("ok", task("a")), otherwise()))


@follows("exclusive-gateways")
def test_exclusive_join_lets_each_token_through(cluster):
    fork = parallel(
        "fork", [task("a"), element("exclusiveGateway", "merge"), task("after")], [task("b"), goto("merge")]
    )
    cluster.run(fork).completes().passed("after", "after")


@follows("exclusive-gateways")
def test_loop_runs_until_its_condition_holds(cluster):
    again = exclusive("g", when("=n < 3", goto("count")), otherwise())
    instance = cluster.run(service_task("count"), again)
    for n in (1, 2, 3):
        cluster.work("count", n=n)
    instance.completes().passed(*["count"] * 3)


@follows("parallel-gateways")
def test_parallel_gateway_forks_and_joins(cluster):
    instance = cluster.run(parallel("g", service_task("a"), service_task("b")), task("after")).waits_at("a", "b")
    cluster.work("b")
    instance.waits_at("a").never_reached("after")
    cluster.work("a")
    instance.completes().passed("g-join", "after")


@follows("parallel-gateways")
def test_parallel_join_needs_each_flow_not_just_as_many_tokens(cluster):
    twice = parallel("twice", [task("x"), element("exclusiveGateway", "merge")], [task("y"), goto("merge")])
    instance = cluster.run(parallel("g", twice, service_task("b")), service_task("after"))
    instance.passed("merge", "merge").waits_at("b")
    cluster.work("b")
    instance.waits_at("after")


@follows("parallel-gateways")
def test_parallel_join_works_again_in_a_loop(cluster):
    both = parallel("g", task("a"), script_task("count", "=n + 1", "n"))
    again = exclusive("more", when("=n < 2", goto("top")), otherwise())
    instance = cluster.run(service_task("top"), both, again, n=0)
    cluster.work("top")
    cluster.work("top")
    instance.completes().passed("g-join", "g-join")


@follows("inclusive-gateways")
@pytest.mark.parametrize(
    ("courses", "taken"), [(["pasta"], ["pasta"]), (["pasta", "steak"], ["pasta", "steak"]), ([], ["salad"])], ids=str
)
def test_inclusive_gateway_takes_every_true_flow_and_waits_for_those(cluster, courses, taken):
    instance = cluster.run(lunch(otherwise(service_task("salad"))), task("clear"), courses=courses)
    for n, course in enumerate(taken):
        instance.waits_at(*taken[n:]).never_reached("clear")
        cluster.work(course)
    instance.completes().passed("clear")


@follows("inclusive-gateways")
def test_inclusive_gateway_with_no_true_flow_raises_an_incident(cluster):
    instance = cluster.run(lunch(), courses=[])
    instance.resolve(instance.incident("CONDITION_ERROR", "g"), courses=["steak"]).waits_at("steak")


# Zeebe looks at a join only when a token arrives there: https://github.com/camunda/camunda/issues/19460
@follows("inclusive-gateways")
def test_inclusive_join_keeps_waiting_for_a_token_that_turns_away(cluster):
    leaves = [service_task("b"), exclusive("stay", when("=stay"), otherwise(end_event("left")))]
    instance = cluster.run(inclusive("g", when("=true", task("a")), when("=true", *leaves)), task("after"))
    instance.passed("a").never_reached("after")
    cluster.work("b", stay=False)
    instance.passed("left").never_reached("after").is_in("ACTIVE")


@follows("inclusive-gateways")
def test_inclusive_join_keeps_waiting_for_an_interrupted_task(cluster):
    b = service_task("b", boundaries=[boundary("failed", error("X"))])
    instance = cluster.run(inclusive("g", when("=true", task("a")), when("=true", b)), task("after"))
    instance.passed("a").never_reached("after")
    cluster.job("b").throw("X")
    instance.passed("failed").never_reached("after").is_in("ACTIVE")


@follows("inclusive-gateways")
def test_inclusive_join_waits_for_a_path_through_a_boundary_event(cluster):
    b = service_task("b", boundaries=[boundary("failed", error("X"), goto("join"))])
    row = [task("a"), element("inclusiveGateway", "join"), task("after")]
    instance = cluster.run(parallel("g", row, [b, end_event("done")]))
    instance.passed("a").never_reached("after")
    cluster.job("b").throw("X")
    instance.completes().passed("after")


@follows("event-based-gateways")
@pytest.mark.parametrize("first", ["paid", "late", "closed"])
def test_first_event_wins_at_an_event_based_gateway(cluster, clock, first):
    triggers = {
        "paid": lambda: cluster.send("paid", "A1"),
        "late": lambda: clock.advance(hours=1),
        "closed": lambda: cluster.broadcast("closed"),
    }
    instance = cluster.run(race(), service_task("after"), order="A1").waits_at("g")
    triggers.pop(first)()
    instance.passed("g", first)
    for trigger in triggers.values():
        trigger()
    instance.waits_at("after").never_reached(*triggers)


@follows("event-based-gateways")
def test_event_based_gateway_takes_a_buffered_message_with_its_variables(cluster):
    cluster.send("paid", "A1", amount=5)
    cluster.run(race(), order="A1").completes().passed("paid").has(order="A1", amount=5)


@follows("event-based-gateways")
def test_event_based_gateway_needs_two_catch_events(cluster):
    cluster.refuses(event_gateway("g", catch_event("late", timer("PT1H"))))
    cluster.refuses(event_gateway("g", catch_event("late", timer("PT1H")), service_task("a")))
