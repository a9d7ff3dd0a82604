"""Writes the source of the tests for the module of handlers."""

from collections.abc import Iterator, Sequence

from fastapi_zeebe._contract.scaffold.outline import Handler, Outline
from fastapi_zeebe._contract.scaffold.python import Names, bracketed, literal, mapping, snake_case
from fastapi_zeebe._contract.scaffold.rehearsal import Rehearsal, Run

_LONGEST_REASON = 70
# The sample values may make two conditions true, which should not fail a suite that treats warnings as errors.
_SHOW_WARNING = '@pytest.mark.filterwarnings("default::fastapi_zeebe.testing.ModelWarning")'
_IN_HARNESS = " " * 8


def tests_source(module: str, outline: Outline, rehearsal: Rehearsal, external: Sequence[str]) -> str:
    names = Names()
    arguments = ["app", *([f"external={literal(list(external))}"] if external else [])]
    check = ["def test_handlers_match_the_models() -> None:"]
    if rehearsal.refusal and not outline.is_for_camunda_7:
        check.append("    # TODO: fix what `fastapi-zeebe check` finds in the model, and remove `ignore`.")
        arguments.append('ignore=["invalid-model:*"]')
    blocks = [[*check, *bracketed("assert_contract(", arguments, ")", "    ")]]
    refused = _skip("the embedded engine cannot run the model" if rehearsal.refusal else "")
    for handler in outline.handlers:
        if not handler.is_task_listener:
            name = names.take(f"test_{snake_case(handler.type, 'job')}_job")
            blocks.append([*refused, f"def {name}() -> None:", *_job_test(handler)])
    for run in rehearsal.runs:
        name = names.take(f"test_{snake_case(run.process_id, 'process')}_runs")
        marks = [_SHOW_WARNING] if run.warns else _skip(run.skip_reason)
        blocks.append([*marks, f"def {name}() -> None:", *_process_test(run, outline)])
    has_marks = any(block[0].startswith("@") for block in blocks)
    imports = [
        *(["import pytest"] if has_marks else []),
        f"from fastapi_zeebe.testing import {'Harness, ' if blocks[1:] else ''}assert_contract",
        "",
        f"from {module} import app",
    ]
    return "\n\n\n".join("\n".join(block) for block in (imports, *blocks)) + "\n"


def _skip(reason: str) -> list[str]:
    words = " ".join(reason.split())
    lines = [literal(words[at : at + _LONGEST_REASON]) for at in range(0, len(words), _LONGEST_REASON)]
    return bracketed("@pytest.mark.skip(", ["reason=" + "\n    ".join(lines)], ")") if lines else []


def _job_test(handler: Handler) -> Iterator[str]:
    arguments = [literal(handler.type)]
    for name, values in (("variables", handler.inputs), ("headers", handler.headers)):
        if required := {value.name: value.sample for value in values if value.required}:
            yield from mapping(name, required, "    ")
            arguments.append(f"{name}={name}")
    if handler.ad_hoc_sites:
        arguments.append('kind="ad_hoc"')
    yield "    with Harness(app) as h:"
    yield from bracketed("result = h.run_job(", arguments, ")", _IN_HARNESS)
    yield from mapping(
        "expected: dict[str, object]", {output.name: output.sample for output in handler.outputs}, "    "
    )
    yield "    assert result.completed"
    yield "    assert result.variables == expected"


def _process_test(run: Run, outline: Outline) -> Iterator[str]:
    arguments = [literal(run.process_id)]
    if variables := outline.start_variables[run.process_id]:
        yield from mapping("variables", variables, "    ")
        arguments.append("variables")
    yield "    with Harness(app) as h:"
    yield from bracketed("started = h.client.start_process(", arguments, ")", _IN_HARNESS)
    yield f"{_IN_HARNESS}instance = h.instance(started.key)"
    if run.completed or run.skip_reason:
        yield f"{_IN_HARNESS}instance.assert_completed()"
        return
    if run.passed:
        yield from bracketed("instance.assert_passed(", [literal(run.passed)], ")", _IN_HARNESS)
    yield f"{_IN_HARNESS}instance.assert_no_incidents()"
    yield f"{_IN_HARNESS}# TODO: it now waits. Publish a message, complete a task or advance the clock."
