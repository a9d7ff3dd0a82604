"""Runs each process with the placeholder handlers, so that the generated tests assert what really happens."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

from fastapi_zeebe._contract.models import Models
from fastapi_zeebe._contract.scaffold.outline import Outline
from fastapi_zeebe._embedded.engine import Engine, Instance, Job, Rejection

_MAX_JOBS_PER_TASK = 20


@dataclass(frozen=True)
class Run:
    """How far one process got. `passed` is its last completed element, and `skip_reason` why its test cannot pass
    yet.
    """

    process_id: str
    completed: bool = False
    passed: str = ""
    skip_reason: str = ""
    warns: bool = False


@dataclass(frozen=True)
class Rehearsal:
    """The runs of all processes, or the engine's reason for refusing to deploy them."""

    runs: list[Run] = field(default_factory=list)
    refusal: str = ""


def rehearse(models: Models, outline: Outline) -> Rehearsal:
    engine = Engine()
    try:
        engine.deploy((str(path), path.read_bytes()) for path in models.files)
    except Rejection as rejection:
        return Rehearsal(refusal=" ".join(str(rejection).split("errors:", 1)[-1].split()))
    engine.pin_clock(engine.now())
    started = [process.id for process in models.processes if process.none_start_event]
    return Rehearsal([_run(engine, process_id, outline, len(models.sites)) for process_id in started])


def _run(engine: Engine, process_id: str, outline: Outline, tasks: int) -> Run:
    jobs_left = tasks * _MAX_JOBS_PER_TASK

    def answer(results: dict[str, Any], job: Job) -> None:
        nonlocal jobs_left
        jobs_left -= 1
        if jobs_left < 0:
            raise Rejection("the process loops until a handler gives a real result")
        ending = {"type": "adHocSubProcess", "isCompletionConditionFulfilled": True}
        engine.complete_job(job.key, results, result=ending if job.kind == "AD_HOC_SUB_PROCESS" else None)

    for handler in outline.handlers:
        engine.answer_jobs(handler.type, partial(answer, {value.name: value.sample for value in handler.outputs}))
    earlier, earlier_doubts = len(engine.incidents), len(engine.doubts)
    try:
        instance = engine.create_instance(process_id, outline.start_variables[process_id])
    except Rejection as rejection:
        return Run(process_id, skip_reason=str(rejection))
    if incidents := list(engine.incidents.values())[earlier:]:
        return Run(process_id, skip_reason=f"with these values it has an incident: {incidents[0].message}")
    return Run(
        process_id,
        completed=instance.state == "COMPLETED",
        passed=_last_passed(instance),
        warns=len(engine.doubts) > earlier_doubts,
    )


def _last_passed(instance: Instance) -> str:
    completed = [
        entry.element_id for entry in instance.history if entry.event == "completed" and entry.kind != "PROCESS"
    ]
    return completed[-1] if completed else ""
