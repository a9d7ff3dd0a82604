"""What an instance of the embedded engine waits for: jobs, user tasks, messages, signals and timers."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeAlias

from pydantic import BaseModel

if TYPE_CHECKING:
    from fastapi_zeebe._embedded.engine import Instance, Job
    from fastapi_zeebe._embedded.engine.records import Subscription

_MOST_FOR_AN_ELEMENT = 10


class Traceback(BaseModel):
    """The exception of a job's latest failed run: its class and text, and the whole traceback, without locals."""

    exception: str
    text: str


Tracebacks: TypeAlias = Mapping[int, Traceback]
"""By job key. Only `fastapi-zeebe dev` collects any."""


class Wait(BaseModel):
    """One thing that an element waits for.

    Attributes:
        kind: `job`, `user_task`, or the kind of event, such as `message` or `timer`.
        key: The key of the job, task or subscription.
        owner_key: For an event, the key of the element instance that waits, or of the model that it would start.
        name: The job's type, or the name of the message or signal.
        due: When the timer fires or the job's back-off ends, in milliseconds on the engine's clock.
        facts: What else there is to know, such as `correlation_key`, `assignee` or `retries`.
    """

    kind: str
    key: str
    owner_key: str | None = None
    element_id: str
    name: str = ""
    due: int | None = None
    facts: dict[str, Any] = {}
    traceback: Traceback | None = None


def waits_of(instance: "Instance", tracebacks: Tracebacks) -> Iterator[Wait]:
    """A job with an incident is left out, since the incident stands for it.

    Of a multi-instance element only the first few are given, so that it cannot crowd out the other elements.
    """
    seen = Counter[str]()
    for token in instance.tokens:
        if token.ended is not None:
            continue
        seen[token.element.id] += 1
        if seen[token.element.id] > _MOST_FOR_AN_ELEMENT:
            continue
        if token.job is not None and not token.incidents:
            yield _job_wait(token.job, tracebacks)
        if (task := token.user_task) is not None and task.state == "CREATED":
            facts = {
                "assignee": task.attributes.get("assignee") or "nobody",
                "candidate_groups": task.attributes.get("candidateGroups"),
                "candidate_users": task.attributes.get("candidateUsers"),
                "due_date": task.attributes.get("dueDate"),
            }
            yield Wait(kind="user_task", key=str(task.key), element_id=task.element_id, facts=facts)
        yield from (event_wait(subscription) for subscription in token.subscriptions if is_awaited(subscription))


def is_awaited(subscription: "Subscription") -> bool:
    """A timer that does not interrupt stays open after its last firing."""
    return subscription.open and (subscription.alarm is None or subscription.alarm.action is not None)


def event_wait(subscription: "Subscription") -> Wait:
    return Wait(
        kind=subscription.element.event.kind,
        key=str(subscription.key),
        owner_key=str((subscription.token or subscription.definition).key),
        element_id=subscription.element.id,
        name=subscription.name,
        due=subscription.alarm.due if subscription.alarm else None,
        facts={"correlation_key": subscription.correlation_key},
    )


def _job_wait(job: "Job", tracebacks: Tracebacks) -> Wait:
    return Wait(
        kind="job",
        key=str(job.key),
        element_id=job.element_id,
        name=job.type,
        due=job.alarm.due if job.alarm and job.state == "BACKING_OFF" else None,
        facts={"retries": job.retries, "worker": job.worker if job.state == "ACTIVATED" else None},
        traceback=tracebacks.get(job.key),
    )
