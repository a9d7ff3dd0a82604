"""`AdHocTools`, with a handler that follows a script."""

import logging
import random
from datetime import timedelta

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from fastapi_zeebe import AdHocResult, AdHocTools, Job, ToolCall, ToolDefinition, ToolResult
from tests.agents.support import TOO_MANY_TURNS, agent, ask_person, start, weather
from tests.support import bpmn as b

OSLO, ROME = ToolCall("1", "weather", {"city": "Oslo"}), ToolCall("2", "weather", '{"city": "Rome", "days": 2}')
ASK = ToolCall("3", "ask")


def script(zeebe, *rounds, **options):
    """Declares an agent that makes each round of calls in turn. Gives the `tools` of each of its runs."""
    turns = []

    @zeebe.job("agent")
    async def turn(tools: AdHocTools) -> AdHocResult:
        turns.append(tools)
        memory = [*(tools.memory or ()), *(result.content for result in tools.results)]
        if tools.turn > len(rounds):
            return tools.finish({"answer": memory})
        return tools.call(rounds[tools.turn - 1], memory=memory, **options)

    return turns


def test_elements_are_described_as_tools(zeebe, harness):
    turns = script(zeebe)
    with harness() as h:
        start(h, agent(weather(), [ask_person(), b.task("follows")])).assert_completed()
    days = {"type": "integer", "minimum": 1, "description": "How far ahead"}
    properties = {"city": {"type": "string", "description": "Where"}, "days": days}
    assert turns[0].definitions == [
        ToolDefinition(
            "weather", "Gives the forecast.", {"type": "object", "properties": properties, "required": ["city"]}
        ),
        ToolDefinition("ask", "Ask a person", {"type": "object", "properties": {}, "required": []}),
    ]


def test_the_handler_waits_for_every_result_and_gets_them_in_order(zeebe, harness):
    turns = script(zeebe, [ASK, OSLO, ROME], [OSLO])
    with harness() as h:
        instance = start(h)
        h.advance(timedelta(days=5))
        h.restart()
        assert len(turns) == 1
        h.complete_user_task("ask", {"toolCallResult": {"ok": True}})
        instance.assert_completed().assert_variables(answer=[{"ok": True}, "sun in Oslo", "sun in Rome", "sun in Oslo"])
        assert not {"agentContext", "toolCall", "toolCallResult"} & set(instance.variables)
    assert turns[1].results[0] == ToolResult("3", "ask", {"ok": True})


def test_calls_with_the_same_id_or_none_keep_their_own_results(zeebe, harness):
    ids, cities = ["x", "x", "", "", "x#2"], "ABCDE"
    turns = script(zeebe, [ToolCall(id, "weather", {"city": city}) for id, city in zip(ids, cities, strict=True)])
    with harness() as h:
        start(h).assert_variables(answer=[f"sun in {city}" for city in cities])
    assert [result.id for result in turns[1].results] == ids


@pytest.mark.parametrize(
    ("name", "arguments", "complaint"),
    [
        ("wether", {"city": "Oslo"}, "no such tool. The tools are: weather, ask"),
        ("weather", {}, "'city' is a required property"),
        ("weather", {"city": None}, "not of type 'string'"),
        ("weather", {"city": "Oslo", "days": "2"}, "not of type 'integer'"),
        ("weather", {"city": "Oslo", "days": 0}, "minimum of 1"),
        ("weather", {"city": "Oslo", "_meta": {"id": "1"}}, "'_meta' was unexpected"),
        ("weather", {"city": "Oslo", "days": float("nan")}, "not valid JSON"),
        ("weather", {"city": "\ud800"}, "not valid JSON"),
        ("weather", '{"city": "\ud800"}', "not valid JSON"),
        ("weather", '{"city": ', "not valid JSON"),
        pytest.param("weather", "[" * 10_000, "not valid JSON", id="deep"),
        ("weather", '["Oslo"]', "must be a JSON object"),
        ("weather", {"city": "Oslo", "days": 10**30}, "beyond 64 bits"),
        ("weather", '{"city": "Oslo", "days": 1e999}', "infinity"),
    ],
)
@pytest.mark.parametrize("beside", [[], [ROME]])
def test_a_bad_call_goes_back_as_an_error_and_runs_nothing(
    zeebe, harness, forecasts, name, arguments, complaint, beside
):
    turns = script(zeebe, [ToolCall("bad", name, arguments), *beside])
    with harness() as h:
        start(h).assert_completed()
    refused, *others = turns[1].results
    assert (refused.id, refused.is_error) == ("bad", True)
    assert complaint in refused.content
    assert forecasts == ["Rome"] * len(beside) == [result.content[-4:] for result in others]


@pytest.mark.parametrize(
    ("call", "max_turns", "expected"),
    [(OSLO, 3, 3), (ToolCall("1", "nothing"), 12, 12), (ToolCall("1", "nothing"), None, 10)],
)
def test_a_loop_ends_with_a_bpmn_error(zeebe, harness, call, max_turns, expected):
    turns = script(zeebe, *[[call]] * 50, max_turns=max_turns)
    with harness() as h:
        start(h, agent(boundaries=[b.boundary("gave-up", b.error(TOO_MANY_TURNS))])).assert_passed("gave-up")
    assert len(turns) == expected


def test_a_replaced_job_loses_no_result_and_is_no_lost_lease(zeebe, harness, caplog):
    turns = script(zeebe, [ASK, ToolCall("4", "ask")])
    caplog.set_level(logging.INFO, "fastapi_zeebe")
    with harness() as h:
        instance = start(h)
        held = h.hold("agent")
        h.complete_user_task("ask", {"toolCallResult": "first"})
        h.complete_user_task("ask", {"toolCallResult": "second"})
        assert len(held.jobs) == 2
        h.release("agent")
        instance.assert_completed().assert_variables(answer=["first", "second"])
    assert len(turns) == 2
    assert [record.outcome for record in caplog.records if hasattr(record, "outcome")].count("replaced") == 1
    assert [record.message for record in caplog.records if record.levelno >= logging.WARNING] == []


@pytest.mark.parametrize("seed", range(8))
def test_faults_in_any_order_lose_no_result_and_run_no_tool_twice(zeebe, harness, forecasts, seed):
    rng = random.Random(seed)
    rounds = [[f"{turn}.{call}" for call in range(rng.randint(1, 4))] for turn in range(3)]
    script(zeebe, *([ToolCall(city[-1], "weather", {"city": city}) for city in cities] for cities in rounds))
    with harness() as h:
        holds = [h.hold("agent"), h.hold("weather")]
        instance = start(h)
        for _ in range(300):
            if instance.state != "ACTIVE":
                break
            if not (jobs := [job for hold in holds for job in hold.jobs]):
                h.advance(61)
            elif rng.random() < 0.1:
                h.restart()
                holds = [h.hold("agent"), h.hold("weather")]
            else:
                h.release(rng.choice(jobs))
        cities = [city for cities in rounds for city in cities]
        instance.assert_completed().assert_variables(answer=[f"sun in {city}" for city in cities])
    assert sorted(forecasts) == cities


def test_a_turn_that_fails_after_the_models_answer_is_taken_again(zeebe, harness, forecasts):
    turns = script(zeebe, [OSLO], [ROME])

    @zeebe.middleware
    async def crash_once(job: Job, call_next):
        result = await call_next(job)
        if job.type == "agent" and not job.failures:
            raise ConnectionError
        return result

    with harness() as h:
        instance = start(h)
        h.advance(60)
        instance.assert_completed().assert_variables(answer=["sun in Oslo", "sun in Rome"])
    assert ([tools.turn for tools in turns], forecasts) == ([1, 1, 2, 2, 3, 3], ["Oslo", "Rome"])


def test_agents_without_a_mapping_for_their_memory_do_not_share_it(zeebe, harness):
    @zeebe.job("agent")
    async def turn(item: str, tools: AdHocTools) -> AdHocResult:
        if tools.results:
            return tools.finish({"answer": f"{tools.memory}: {tools.results[0].content}"})
        return tools.call([ToolCall("1", "weather", {"city": item})], memory=item)

    loop = b.multi_instance('=["A", "B"]', "item", output=("answers", "=answer"))
    with harness() as h:
        start(h, agent(inputs=None, loop=loop)).assert_variables(answers=["A: sun in A", "B: sun in B"])


@pytest.mark.parametrize("is_called", [False, True])
def test_an_agent_as_a_tool_leaves_the_outer_agents_results_alone(zeebe, harness, is_called):
    script(zeebe, [OSLO, ToolCall("2", "expert")])

    @zeebe.job("expert")
    async def expert(tools: AdHocTools) -> AdHocResult:
        if tools.results:
            return tools.finish({"toolCallResult": f"expert: {tools.results[0].content}"})
        return tools.call([ToolCall("1", "ask")])

    inner = agent(ask_person(), id="expert", type="expert", inputs=None)
    with harness(deploy=b.process("child", inner)) as h:
        instance = start(h, agent(weather(), b.call_activity("expert", "child") if is_called else inner))
        h.complete_user_task("ask", {"toolCallResult": "yes"})
        instance.assert_completed().assert_variables(answer=["sun in Oslo", "expert: yes"])


def test_a_call_that_overwrites_the_results_is_an_incident_and_no_silent_wait(zeebe, harness):
    script(zeebe, [OSLO, ToolCall("2", "call")])
    with harness(deploy=b.process("child", ask_person())) as h:
        instance = start(h, agent(weather(), b.call_activity("call", "child")))
        h.complete_user_task("ask")
        instance.assert_incident("agent", message="turn off its propagation of all child variables")


def test_memory_just_under_the_size_limit_passes_the_engine(zeebe, harness):
    @zeebe.job("agent")
    async def turn(tools: AdHocTools) -> AdHocResult:
        return tools.finish({"size": len(tools.memory)}) if tools.memory else tools.call([OSLO], memory="x" * 1_499_000)

    with harness() as h:
        start(h).assert_variables(size=1_499_000)


def test_an_event_sub_process_reaches_the_next_turn(zeebe, harness):
    turns = script(zeebe, [ASK])
    on_note = b.start_event("noted", b.message("note", '="k"'), interrupting=False)
    note = b.event_sub_process("note", on_note, b.script_task("keep", "=text", "toolCallResult"))
    with harness() as h:
        instance = start(h, agent(ask_person(), note))
        h.client.publish_message("note", "k", {"text": "hurry"})
        assert len(turns) == 1
        h.complete_user_task("ask")
        instance.assert_completed()
    assert (turns[1].events, turns[1].results) == (["hurry"], [ToolResult("3", "ask", "")])


def test_memory_near_the_size_limit_is_an_incident(zeebe, harness, forecasts):
    @zeebe.job("agent")
    async def turn(tools: AdHocTools) -> AdHocResult:
        return tools.call([OSLO], memory=(tools.memory or "") + "é" * 400_000)

    with harness() as h:
        instance = start(h).assert_incident("agent", message="shorten the history")
    assert "é" not in instance.incidents[0].message
    assert forecasts == ["Oslo"]


@pytest.mark.parametrize(
    ("element", "advice"),
    [
        (lambda: b.service_task("agent"), "must be that of an ad-hoc sub-process"),
        (lambda: agent(output=(None, None)), "set its output collection to toolCallResults"),
        (lambda: agent(b.task("weather", inputs={"x": "=fromAi(city)"})), "must be written toolCall.name"),
        (lambda: agent(b.task("weather", inputs={"x": '=fromAi(toolCall.city, "", "text")'})), "not JSON Schema"),
    ],
)
def test_a_model_that_cannot_work_is_an_incident(zeebe, harness, element, advice):
    script(zeebe, [OSLO])
    with harness() as h:
        start(h, element()).assert_incident("agent", message=advice)


@pytest.mark.parametrize("result", [None, {"answer": 1}, AdHocResult()])
def test_a_result_that_would_hang_the_agent_is_an_incident(zeebe, harness, result):
    @zeebe.job("agent")
    async def turn(tools: AdHocTools):
        return result

    with harness() as h:
        start(h).assert_incident("agent", message="must return tools.call(...) or tools.finish(...)")


def test_one_trace_covers_all_and_nothing_said_is_recorded(zeebe, harness, caplog):
    provider, exporter = TracerProvider(), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    turns = script(zeebe, [ToolCall("1", "Oslo")], [OSLO, ToolCall("2", "weather", {"Oslo": 1})], [OSLO])
    caplog.set_level(logging.DEBUG)
    with harness(tracer_provider=provider) as h:
        h.deploy(b.process("p", b.start_event("on", b.timer(cycle="R1/PT1S")), agent()))  # Started with no trace.
        h.advance(1)
        h.instances("p")[0].assert_completed()
    spans = [span for span in exporter.get_finished_spans() if span.name.startswith("process ")]
    assert len(spans) == 6
    assert len({span.context.trace_id for span in spans}) == 1
    recorded = [*(span.to_json() for span in spans), *map(vars, caplog.records), turns[-1], OSLO]
    assert "Oslo" not in str(recorded)
