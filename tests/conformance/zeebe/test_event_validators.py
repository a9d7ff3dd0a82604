"""Events that Zeebe's validators take or refuse."""

import pytest

from tests.conformance.zeebe.sources import ZeebeTest, reads
from tests.support import bpmn as b

signals = ZeebeTest("ZeebeSignalValidationTest").case


def from_source(name, **rows):
    """For a source file, or a test class whose cases have no names."""
    return [pytest.param(row, id=f"{name}.{label}", marks=reads(name)) for label, row in rows.items()]


def guarded(*triggers):
    return b.service_task("x", boundaries=[b.boundary(f"on-{n}", trigger) for n, trigger in enumerate(triggers)])


def handler(id, trigger, *row, **options):
    return b.event_sub_process(id, b.start_event(f"{id}-start", trigger, **options), *row)


def starts(*triggers):
    return [b.start_event(f"start-{n}", trigger) for n, trigger in enumerate(triggers)]


def form(**attributes):
    return [b.element("startEvent", "start", b.xml("zeebe:formDefinition", **attributes))]


def race(*triggers):
    return [b.event_gateway("g", *[b.catch_event(f"on-{n}", trigger) for n, trigger in enumerate(triggers)])]


KEYED = b.message("m", "=key")
REFUSED = [
    signals("emptySignalStartEvent", starts(b.signal(""))),
    signals("multipleSignalStartEventWithSameSignalName", starts(b.signal("s"), b.signal("s"))),
    signals("emptyIntermediateThrowSignalEvent", [b.throw_event("x", b.signal(""))]),
    signals("sameBoundarySignalEvent", [guarded(b.signal("s"), b.signal("s"))]),
    signals("checkReferenceSignal", [b.end_event("x", b.signal(None))]),
    *from_source(
        "ZeebeMessageValidationTest",
        empty_key=[b.catch_event("x", b.message("m", ""))],
        receive_without_message=[b.receive_task("x", b.message())],
        start_of_sub_process=[b.sub_process("s", b.start_event("x", KEYED))],
        boundary_like_its_task=[b.receive_task("x", KEYED, boundaries=[b.boundary("on", KEYED)])],
        event_sub_process_without_key=[handler("e", b.message("m"))],
        thrown_without_name=[b.throw_event("x", b.message(""), type="send")],
    ),
    *from_source(
        "ZeebeStartEventValidationTest",
        two_none_starts=starts(None, None),
        interrupting_cycle=[handler("e", b.timer(cycle="R/PT60S"))],
        blank_form_key=form(formKey=" "),
        form_id_and_key=form(formId="a", formKey="b"),
    ),
    *from_source(
        "ZeebeErrorEventValidationTest",
        non_interrupting_start=[handler("e", b.error("E"), interrupting=False)],
        start_with_expression=[handler("e", b.error("=code"))],
        two_catch_alls=[handler("e", b.error()), handler("f", b.error(""))],
        thrown_without_code=[b.end_event("x", b.error(""))],
    ),
    *from_source("IntermediateCatchEventValidator", cycle=[b.catch_event("x", b.timer(cycle="R1/PT1H"))]),
    *from_source("EventBasedGatewayValidator", same_signal=race(b.signal("s"), b.signal("s"))),
    *from_source(
        "TimerCatchEventExpressionValidator",
        start_with_variable=starts(b.timer(cycle="=cycle")),
        overflow=[b.catch_event("x", b.timer("P999999999Y"))],
    ),
    *from_source(
        "ProcessMessageStartEventMessageNameValidator",
        variable=starts(b.message("=name")),
        boolean=starts(b.message("=false")),
    ),
]
TAKEN = [
    signals("multipleSignalStartEventName", starts(b.signal("s"), b.signal("t"))),
    signals("differentEventWithSameSignalName", [*starts(b.signal("s")), guarded(b.signal("s"))]),
    *from_source(
        "ZeebeStartEventValidationTest",
        non_interrupting_cycle=[handler("e", b.timer(cycle="R/PT60S"), interrupting=False)],
        form_key=form(formKey="a"),
        three_kinds=starts(None, b.timer(cycle="R1/P1D"), b.message("m")),
    ),
    *from_source("TimerCatchEventExpressionValidator", inner_start_with_variable=[handler("e", b.timer("=wait"))]),
]


@pytest.mark.parametrize("row", REFUSED)
def test_model_is_refused(cluster, row):
    cluster.refuses(*row)


@pytest.mark.parametrize("row", TAKEN)
def test_model_deploys(cluster, row):
    assert cluster.deploy(b.process("p", *row))["deployments"]


@reads("MessageValidator")
@pytest.mark.parametrize(
    ("element", "status"),
    [
        (b.catch_event("x", b.message("m")), 400),
        (b.receive_task("x", b.message("m")), 400),
        (b.throw_event("x", b.message("")), 400),
        pytest.param(b.catch_event("x", b.signal("")), 400, marks=reads("SignalValidator")),
        (b.catch_event("x", KEYED), 200),
        (b.catch_event("x", b.message()), 200),
        (b.start_event("x", b.message("m")), 200),
    ],
)
def test_message_or_signal_is_checked_even_if_its_pool_is_not_executable(cluster, element, status):
    pools = b.process_element("p"), b.process_element("partner", element, executable=False)
    cluster.deploy(b.definitions(*pools), status=status)
