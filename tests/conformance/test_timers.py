from datetime import timedelta, timezone
from zoneinfo import ZoneInfo

import pytest

from tests.conformance.pages import follows
from tests.support.bpmn import boundary, catch_event, process, service_task, start_event, timer


@follows("timer-events")
@pytest.mark.parametrize(
    "duration",
    ["P1DT1H30M", "PT1530M", "PT26H-30M", "=wait", '=duration("P1DT1H") + duration("PT30M")'],
)
def test_duration_fires_when_due_and_never_earlier(cluster, clock, duration):
    instance = cluster.run(catch_event("wait", timer(duration)), wait="PT25H30M").waits_at("wait")
    clock.advance(days=1, hours=1, minutes=29, seconds=59)
    instance.waits_at("wait")
    clock.advance(seconds=1)
    instance.completes()


@follows("timer-events")
@pytest.mark.parametrize(("duration", "short", "enough"), [("P2W", 13, 14), ("P1M", 27, 31), ("P1Y", 364, 366)])
def test_duration_in_weeks_months_and_years(cluster, clock, duration, short, enough):
    instance = cluster.run(catch_event("wait", timer(duration))).waits_at("wait")
    clock.advance(days=short)
    instance.waits_at("wait")
    clock.advance(days=enough - short, hours=1)
    instance.completes()


@follows("timer-events")
@pytest.mark.parametrize("trigger", [timer("PT0S"), timer("-PT1H"), timer(date="2019-10-01T12:00:00Z")])
def test_timer_already_due_fires_at_once(cluster, trigger):
    cluster.run(catch_event("wait", trigger)).completes()


@follows("timer-events")
def test_timer_fires_by_the_real_clock(cluster):
    cluster.run(catch_event("wait", timer("PT0.05S")), service_task("a"))
    assert len(cluster.activate("a", requestTimeout=20_000)) == 1


@follows("timer-events")
@pytest.mark.parametrize("form", ["utc", "offset", "zone", "expression"])
def test_date_fires_when_due(cluster, clock, form):
    due = clock.now + timedelta(days=2)
    date = {
        "utc": clock.after(days=2),
        "offset": due.astimezone(timezone(timedelta(hours=-5))).isoformat(),
        "zone": due.astimezone(ZoneInfo("Europe/Berlin")).isoformat() + "[Europe/Berlin]",
        "expression": '=now() + duration("P2D")',
    }[form]
    instance = cluster.run(catch_event("wait", timer(date=date))).waits_at("wait")
    clock.advance(days=2, seconds=-1)
    instance.waits_at("wait")
    clock.advance(seconds=1)
    instance.completes()


def reminded(cluster, trigger):
    side = boundary("remind", trigger, interrupting=False)
    return cluster.run(service_task("a", boundaries=[side])).waits_at("a")


def fired(instance, times):
    instance.cluster.still_sees(lambda: instance.elements("COMPLETED")["remind"], times)


@follows("timer-events")
@pytest.mark.parametrize(
    ("trigger", "counts"),
    [
        (timer("PT1H"), [1, 1, 1]),
        (timer(cycle="R2/PT1H"), [1, 2, 2]),
        (timer(cycle='=cycle(2, duration("PT1H"))'), [1, 2, 2]),
        (timer(cycle="R/PT1H"), [1, 2, 3]),
        (timer(cycle="0 0 * * * *"), [1, 2, 3]),
    ],
    ids=["duration", "repetitions", "expression", "endless", "cron"],
)
def test_cycle_fires_as_often_as_it_says(cluster, clock, trigger, counts):
    instance = reminded(cluster, trigger)
    for count in counts:
        clock.advance(hours=1)
        fired(instance, count)


@follows("timer-events")
def test_cycle_with_a_start_time_fires_then_and_by_its_interval(cluster, clock):
    instance = reminded(cluster, timer(cycle=f"R2/{clock.after(hours=5)}/PT1H"))
    for hours, count in [(4, 0), (1, 1), (1, 2), (1, 2)]:
        clock.advance(hours=hours)
        fired(instance, count)


@follows("timer-events")
def test_earlier_timer_wins_when_both_are_overdue(cluster, clock):
    events = [boundary("later", timer("PT2H")), boundary("sooner", timer("PT1H"))]
    instance = cluster.run(service_task("a", boundaries=events)).waits_at("a")
    clock.advance(hours=3)
    instance.completes().passed("sooner").never_reached("later")


@follows("timer-events")
def test_date_start_event_starts_one_instance(cluster, clock):
    cluster.deploy(process("p", start_event("due", timer(date=clock.after(hours=1)))))
    cluster.instances("p", 0)
    clock.advance(hours=1)
    cluster.instances("p", 1)[0].completes().passed("due")
    clock.advance(hours=1)
    cluster.instances("p", 1)


@follows("timer-events")
def test_cycle_start_event_starts_an_instance_each_time(cluster, clock):
    cluster.deploy(process("p", start_event("due", timer(cycle="R2/PT1H"))))
    for count in (1, 2, 2):
        clock.advance(hours=1)
        cluster.instances("p", count)


@follows("timer-events")
def test_new_version_cancels_the_old_start_timer(cluster, clock):
    cluster.deploy(process("p", start_event("due", timer(cycle="R1/PT1H"))))
    cluster.deploy(process("p", start_event("due", timer(cycle="R1/PT2H"))))
    clock.advance(hours=1)
    cluster.instances("p", 0)
    clock.advance(hours=1)
    assert cluster.instances("p", 1)[0].fields["processDefinitionVersion"] == 2


@follows("incidents")
def test_timer_expression_of_the_wrong_type_raises_an_incident(cluster):
    instance = cluster.run(catch_event("wait", timer("=delay")), delay=True)
    instance.resolve(instance.incident("EXTRACT_VALUE_ERROR", "wait"), delay="PT0S").completes()


@follows("timer-events")
@pytest.mark.parametrize(
    "node",
    [
        catch_event("bad", timer("an hour")),
        catch_event("bad", timer(date="2031-01-01")),
        catch_event("bad", timer(cycle="R/PT1H")),
        service_task("a", boundaries=[boundary("bad", timer(cycle="R/PT1H"))]),
        start_event("bad", timer(cycle="often")),
    ],
    ids=["duration", "date without a zone", "cycle on a catch event", "interrupting cycle", "cycle"],
)
def test_bad_timer_is_refused(cluster, node):
    assert "bad" in cluster.refuses(node)
