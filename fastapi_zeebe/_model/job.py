"""A job as a handler sees it, and the variables that the library itself sends along with a process."""

import json
import uuid
from collections.abc import Iterable, Iterator, Mapping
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
    """The variables that a poll asks for. `None` stands for all of them."""

    __slots__ = ("declared", "names")

    def __init__(self, declared: Iterable[str] | None, also: Iterable[str] = ()) -> None:
        self.declared = None if declared is None else frozenset(declared)
        self.names = None if self.declared is None else sorted({*self.declared, *also, *HIDDEN, CORRELATION_ID})

    def covers(self, other: "Fetch") -> bool:
        return self.declared is None or (other.declared is not None and self.declared >= other.declared)


class JobVariables(Mapping[str, Any]):
    """A job's variables, by the engine's names. Asking for one that was not fetched is an error, not a miss."""

    __slots__ = ("fetch", "raw")

    def __init__(self, raw: dict[str, Any], fetch: Fetch) -> None:
        self.raw = raw
        self.fetch = fetch

    def _shows(self, name: object) -> bool:
        return name not in HIDDEN if self.fetch.declared is None else name in self.fetch.declared

    def __contains__(self, name: object) -> bool:
        if self._shows(name):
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
        return filter(self._shows, self.raw)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"JobVariables(names={sorted(self)})"


class Job:
    """One delivery of a job. Keys are strings.

    Attributes:
        retries: The attempts that are left, this one included.
        headers: The task headers of the model.
        lease_token: The fencing token, where `fencing` is on. On Camunda 7, the worker id that holds the lock.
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
        "namespace",
        "process_definition_key",
        "process_id",
        "process_instance_key",
        "process_version",
        "retries",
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
        user_task: UserTask | None = None,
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
        self.user_task = user_task
        self.lease_token = lease_token
        self.age = age  # Seconds of the lease that had passed when the job arrived.
        self.namespace = ""
        self.cancellation = Cancellation()

    @property
    def business_id(self) -> str | None:
        """The `business_id` that the instance was started with."""
        return self._business_id or self._text(BUSINESS_ID)

    @property
    def correlation_id(self) -> str | None:
        """The variable `correlationId`, else the business id."""
        return self._text(CORRELATION_ID) or self.business_id

    @property
    def failures(self) -> int:
        """How many times this job has failed before."""
        # The variable can outlive its job, in a listener's scope or an enclosing one, so it names the job.
        key, _, count = (self._text(FAILURES) or "").rpartition(":")
        return int(count) if key == self.key and count.isdecimal() else 0

    @property
    def idempotency_key(self) -> str:
        """A UUID that is the same for every delivery of this job, in this release and every later one."""
        return str(uuid.uuid5(_IDEMPOTENCY_ROOT, json.dumps([self.namespace, self._text(START_ID), self.key])))

    @property
    def cancelled(self) -> bool:
        """The run was cancelled, and its result will be dropped. A `def` handler can look here to stop early."""
        return self.cancellation.cause is not None

    def _text(self, name: str) -> str | None:
        value = self.variables.raw.get(name)
        return str(value) if isinstance(value, str | int) else None

    def __repr__(self) -> str:
        return f"Job(type={self.type!r}, key={self.key!r}, element_id={self.element_id!r})"


running_job: ContextVar[Job | None] = ContextVar("fastapi_zeebe.job", default=None)


def current_job() -> Job | None:
    """The job that the calling code runs for, or `None` outside one."""
    return running_job.get()
