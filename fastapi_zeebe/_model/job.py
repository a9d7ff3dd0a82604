"""A job as a handler sees it, and the variables that the library itself sends along with a process."""

import json
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, Literal, TypeAlias

from fastapi_zeebe._model.cancellation import Cancellation
from fastapi_zeebe._model.errors import VariableNotFetched
from fastapi_zeebe._model.listeners import UserTask

DEFAULT_TENANT = "<default>"

# Running instances hold these names, so they can never change.
TRACEPARENT = "traceparent"
TRACESTATE = "tracestate"
MESSAGE_TRACE = "fastapiZeebeMessageTrace"
START_ID = "fastapiZeebeStartId"
BUSINESS_ID = "fastapiZeebeBusinessId"
FAILURES = "fastapiZeebeFailures"
HIDDEN = frozenset({TRACEPARENT, TRACESTATE, MESSAGE_TRACE, START_ID, BUSINESS_ID, FAILURES})
CORRELATION_ID = "correlationId"

_IDEMPOTENCY_ROOT = uuid.UUID("6f1c0b52-8a7e-4d0b-9a55-3c2f7be41d90")

JobKind: TypeAlias = Literal["task", "execution_listener", "task_listener", "ad_hoc"]


class Fetch:
    """The variables that a poll asks for.

    Attributes:
        declared: Those that the handler may read, or `None` for all.
        names: Those, and the ones that the library itself needs, or `None` for all.
    """

    __slots__ = ("declared", "names")

    def __init__(self, declared: Iterable[str] | None, also: Iterable[str] = ()) -> None:
        self.declared = None if declared is None else frozenset(declared)
        self.names = None if self.declared is None else sorted({*self.declared, *also, *HIDDEN, CORRELATION_ID})

    def covers(self, other: "Fetch") -> bool:
        """Whether this fetches every variable that `other` declares."""
        return self.declared is None or (other.declared is not None and self.declared >= other.declared)


class JobVariables(Mapping[str, Any]):
    """A read-only mapping of a job's variables, by the engine's names. It has only those that were fetched.

    Raises:
        VariableNotFetched: A name was looked up that the handler did not declare, or the mapping was iterated in a
            handler that declared none. Either would otherwise look as if the process had no such variable.
    """

    __slots__ = ("fetch", "raw")

    def __init__(self, raw: dict[str, Any], fetch: Fetch) -> None:
        self.raw = raw
        self.fetch = fetch

    def _is_visible(self, name: object) -> bool:
        return name not in HIDDEN if self.fetch.declared is None else name in self.fetch.declared

    def __contains__(self, name: object) -> bool:
        if self._is_visible(name):
            return name in self.raw
        if name in HIDDEN:
            return False
        raise VariableNotFetched(name)

    def __getitem__(self, name: str) -> Any:
        if name not in self:
            raise KeyError(name)
        return self.raw[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self.raw[name] if name in self else default

    def __iter__(self) -> Iterator[str]:
        if self.fetch.declared is not None and not self.fetch.declared:
            raise VariableNotFetched(None)
        return filter(self._is_visible, self.raw)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"JobVariables(names={sorted(filter(self._is_visible, self.raw))})"


class Job:
    """One delivery of a job. A handler gets it by declaring a parameter of this type. All keys are strings.

    Attributes:
        key: The engine's key for the job. It stays the same across retries.
        type: The job type.
        tenant_id: The tenant of its process instance.
        retries: The attempts that are left, this one included.
        variables: The variables that were fetched, by the engine's names.
        headers: The task headers of the model.
        process_id: The id of the process in the model.
        process_version: The version of the process that the instance runs.
        process_definition_key: The engine's key for that version.
        process_instance_key: The key of the process instance.
        element_id: The id of the task in the model.
        element_instance_key: The key of this visit to the task.
        tags: The tags that the process instance was started with. Camunda 7 has none.
        priority: The job's priority, on Camunda 8.10 and 7. Otherwise `None`.
        root_process_instance_key: The outermost instance above any call activities, from Camunda 8.9. Otherwise `None`.
        listener_event: For a listener's job, its event, such as `start`, `end` or `completing`. Otherwise `None`.
        lease_token: The fencing token, if `fencing` is on. On Camunda 7, the worker id that holds the lock.
    """

    # Neither a dataclass nor a model, so that FastAPI cannot build one from a request.
    __slots__ = (
        "_business_id",
        "age",
        "cancellation",
        "element_id",
        "element_instance_key",
        "headers",
        "key",
        "kind",
        "lease_token",
        "listener_event",
        "namespace",
        "priority",
        "process_definition_key",
        "process_id",
        "process_instance_key",
        "process_version",
        "retries",
        "root_process_instance_key",
        "tags",
        "tenant_id",
        "type",
        "user_task",
        "variables",
    )

    def __init__(
        self,
        *,
        key: str,
        type: str,
        retries: int,
        variables: JobVariables,
        headers: Mapping[str, str],
        tenant_id: str,
        business_id: str | None,
        process_id: str,
        process_version: int,
        process_definition_key: str,
        process_instance_key: str,
        element_id: str,
        element_instance_key: str,
        kind: JobKind = "task",
        listener_event: str | None = None,
        user_task: UserTask | None = None,
        tags: Sequence[str] = (),
        priority: int | None = None,
        root_process_instance_key: str | None = None,
        lease_token: str | None = None,
        age: float = 0,
    ) -> None:
        self.key = key
        self.type = type
        self.retries = retries
        self.variables = variables
        self.headers = headers
        self.tenant_id = tenant_id
        self._business_id = business_id
        self.process_id = process_id
        self.process_version = process_version
        self.process_definition_key = process_definition_key
        self.process_instance_key = process_instance_key
        self.element_id = element_id
        self.element_instance_key = element_instance_key
        self.kind = kind
        self.listener_event = listener_event
        self.user_task = user_task
        self.tags = tags
        self.priority = priority
        self.root_process_instance_key = root_process_instance_key
        self.lease_token = lease_token
        self.age = age  # Seconds of the lease that had passed when the job arrived.
        self.namespace = ""
        self.cancellation = Cancellation()

    @property
    def business_id(self) -> str | None:
        """The `business_id` that the instance was started with."""
        return self._business_id or self._variable_as_text(BUSINESS_ID)

    @property
    def correlation_id(self) -> str | None:
        """The variable `correlationId`, else the business id."""
        return self._variable_as_text(CORRELATION_ID) or self.business_id

    @property
    def failures(self) -> int:
        """How many times this job has failed before."""
        # A listener's or an enclosing scope can keep the variable after its job has ended, so it holds the job's key.
        key, _, count = (self._variable_as_text(FAILURES) or "").rpartition(":")
        return int(count) if key == self.key and count.isdecimal() else 0

    @property
    def idempotency_key(self) -> str:
        """A UUID that is the same for every delivery of this job, in this release and every later one."""
        parts = [self.namespace, self._variable_as_text(START_ID), self.key]
        return str(uuid.uuid5(_IDEMPOTENCY_ROOT, json.dumps(parts)))

    @property
    def cancelled(self) -> bool:
        """Whether the run was cancelled, so that its result is dropped. A `def` handler can check it to stop early."""
        return self.cancellation.cause is not None

    def _variable_as_text(self, name: str) -> str | None:
        value = self.variables.raw.get(name)
        return str(value) if isinstance(value, str | int) else None

    def __repr__(self) -> str:
        return f"Job(type={self.type!r}, key={self.key!r}, element_id={self.element_id!r})"


running_job: ContextVar[Job | None] = ContextVar("fastapi_zeebe.job", default=None)


def current_job() -> Job | None:
    """The job that the calling code runs for, or `None` outside one."""
    return running_job.get()
