"""Mocks of processes, decisions and user tasks."""

import itertools
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, TypeVar
from xml.sax.saxutils import quoteattr

from fastapi_zeebe._embedded.dmn import DecisionGraph, Evaluation
from fastapi_zeebe._embedded.dmn.results import EvaluatedDecision
from fastapi_zeebe._embedded.engine import Engine, Job, Rejection, UserTask
from fastapi_zeebe._embedded.engine.records import Decision, Definition
from fastapi_zeebe._variables.encoding import Encoder
from fastapi_zeebe.testing._errors import HarnessError
from fastapi_zeebe.testing._mocks import as_sent, as_shown, refuse_async
from fastapi_zeebe.testing._runs import Settling

USER_TASK_JOB_TYPE = "io.camunda.zeebe:userTask"
MOCK_FILE = "<mock>"

_Resource = TypeVar("_Resource")
_MAX_ROUNDS = 1000
_PROCESS = """<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" targetNamespace="mock"
    xmlns:zeebe="http://camunda.org/schema/zeebe/1.0">
  <process id={id} isExecutable="true">
    <startEvent id="mock-start"/>
    <sequenceFlow id="mock-flow" sourceRef="mock-start" targetRef="mock-task"/>
    <serviceTask id="mock-task"><extensionElements><zeebe:taskDefinition type={type}/></extensionElements></serviceTask>
  </process>
</definitions>"""
_DECISION = """<definitions xmlns="https://www.omg.org/spec/DMN/20191111/MODEL/" id={graph}
    name="mock" namespace="mock">
  <decision id={id} name={id}><literalExpression><text>null</text></literalExpression></decision>
</definitions>"""


@dataclass(frozen=True, kw_only=True)
class MockedCall:
    """One use of a mocked decision or user task. `variables` are all that it could see, by the engine's names."""

    variables: dict[str, Any]


class Mock(Settling):
    """A mock of a decision or a user task, from `mock_decision` or `mock_user_task`.

    Attributes:
        calls: Each use so far, the oldest first.
    """

    def __init__(self, result: Any, settle: Callable[[], Awaitable[None]]) -> None:
        refuse_async(result)
        self.calls: list[MockedCall] = []
        self._result = result
        self._settle = settle

    def _answer(self, variables: Mapping[str, Any]) -> Any:
        self.calls.append(call := MockedCall(variables=as_shown(variables)))
        return self._result(call) if callable(self._result) else self._result


class StandIns:
    """Puts mocks in the place of an engine's processes, decisions and user tasks.

    `fail_test` is given whatever a mock's function raises.
    """

    def __init__(self, engine: Engine, encoder: Encoder, fail_test: Callable[[BaseException], None]) -> None:
        self._engine = engine
        self._encoder = encoder
        self._fail_test = fail_test
        self._user_tasks: dict[str, Mock] = {}
        self._waiting: list[UserTask | Job] = []
        self._last_key = 0
        self._is_completing = False

    def replace_process(self, process_id: str, tenants: Iterable[str]) -> str:
        """Deploy a process of one service task under this id. Gives that task's job type."""
        job_type = f"mocked process {process_id}"
        model = _PROCESS.format(id=quoteattr(process_id), type=quoteattr(job_type))
        for tenant in tenants:
            definition = self._deploy(Definition, "bpmn", model, tenant)
            self._engine.runtime.repository.processes.stand_ins[tenant, process_id] = definition
        return job_type

    def replace_decision(self, decision_id: str, mock: Mock, tenants: Iterable[str]) -> None:
        model = _DECISION.format(id=quoteattr(decision_id), graph=quoteattr(f"mock-{decision_id}"))
        for tenant in tenants:
            decision = self._deploy(Decision, "dmn", model, tenant)
            requirements = decision.requirements
            requirements.graph = _MockedGraph(requirements.graph, lambda variables: self._decide(mock, variables))
            self._engine.runtime.repository.decisions.stand_ins[tenant, decision_id] = decision

    def replace_user_task(self, element_id: str, mock: Mock) -> None:
        if not self._user_tasks:
            self._engine.observers.append(self._complete_user_tasks)
        self._user_tasks[element_id] = mock
        self._complete_user_tasks()

    def _deploy(self, kind: type[_Resource], suffix: str, model: str, tenant: str) -> _Resource:
        try:
            deployment = self._engine.deploy([(f"{MOCK_FILE}.{suffix}", model.encode())], tenant)
        except Rejection as refusal:
            raise HarnessError(f"no model can have that id: {str(refusal).splitlines()[-1]}") from None
        return next(resource for resource in deployment.resources if isinstance(resource, kind))

    def _decide(self, mock: Mock, variables: Mapping[str, Any]) -> Evaluation:
        try:
            return Evaluation(as_sent(self._encoder, {"output": mock._answer(variables)})["output"], [])
        except BaseException as error:  # What pytest.fail raises is no Exception.
            self._fail_test(error)
            return Evaluation(None, [], f"the mock raised {type(error).__name__}")

    def _complete_user_tasks(self) -> None:
        """Called after each of the engine's commands, and so after its own completions too."""
        if self._is_completing:
            return
        self._is_completing = True
        try:
            for _ in range(_MAX_ROUNDS):
                if not (tasks := self._take_mocked_tasks()):
                    return
                for task in tasks:
                    self._complete(task)
            self._fail_test(HarnessError(f"the process keeps coming back to the mocked task {task.element_id!r}"))
        finally:
            self._is_completing = False

    def _take_mocked_tasks(self) -> list[UserTask | Job]:
        """Each is given only once, so that a completion which a listener denies is not tried for ever."""
        new_tasks, new_jobs = self._created_since(self._engine.user_tasks), self._created_since(self._engine.jobs)
        self._last_key = max((record.key for record in (*new_tasks, *new_jobs)), default=self._last_key)
        waiting = [*self._waiting, *new_tasks, *(job for job in new_jobs if job.type == USER_TASK_JOB_TYPE)]
        self._waiting, mocked = [], list[UserTask | Job]()
        for task in waiting:
            if task.ended is None:
                is_ready = isinstance(task, Job) or task.state == "CREATED"  # Its listeners may still run.
                (mocked if is_ready and task.element_id in self._user_tasks else self._waiting).append(task)
        return mocked

    def _created_since(self, records: Any) -> list[Any]:
        newest_first = itertools.takewhile(lambda record: record.key > self._last_key, reversed(records.values()))
        return list(newest_first)[::-1]

    def _complete(self, task: UserTask | Job) -> None:
        if task.ended is not None:  # The completion of another has interrupted it.
            return
        complete = self._engine.complete_job if isinstance(task, Job) else self._engine.complete_user_task
        try:
            result = self._user_tasks[task.element_id]._answer(task.token.visible_variables())
            complete(task.key, as_sent(self._encoder, result))
        except BaseException as error:
            self._fail_test(error)


class _MockedGraph(DecisionGraph):
    """A graph of one decision, whose value a function gives."""

    def __init__(self, graph: DecisionGraph, decide: Callable[[Mapping[str, Any]], Evaluation]) -> None:
        super().__init__(graph.id, graph.name, graph.namespace, dict(graph.decisions))
        self._decide = decide

    def evaluate(self, decision_id: str, variables: Mapping[str, Any], *, now: datetime | None = None) -> Evaluation:
        evaluation = self._decide(variables)
        record = EvaluatedDecision(decision_id, decision_id, self.decisions[decision_id].kind)
        record.output = evaluation.output
        evaluation.evaluated.append(record)
        return evaluation
