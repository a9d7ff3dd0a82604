"""Which marker a job has, and whether a repeat may take the result that the marker holds."""

import inspect
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from fastapi_zeebe._model.around import Call, InputValue
from fastapi_zeebe._model.job import START_ID, Job
from fastapi_zeebe._model.outcomes import Incident, Outcome
from fastapi_zeebe.sql import _stored
from fastapi_zeebe.sql._inbox import Marker

Key: TypeAlias = str | Callable[[Job], Any] | None

# In a marker's `inputs`, this holds the digests of what the engine sent. Markers of the first release lack it.
_AS_SENT = "$sent"


async def marker_row(call: Call, key: Key) -> dict[str, Any]:
    """The inbox row for this call. Raises `Incident` if its key is empty."""
    job, inputs = call.job, call.inputs
    identity = await _key_identity(job, inputs, key)
    digests: dict[str, Any] = {name: _digest_if_readable(item.value) for name, item in inputs.items()}
    digests[_AS_SENT] = {name: _stored.digest_of_json(item.sent)[:32] for name, item in inputs.items()}
    return {
        "id": _stored.digest(
            [job.tenant_id, job.type, *(identity or ["job", job.process_id, job.element_id, job.idempotency_key])]
        ),
        "keyed": identity is not None,
        "job_type": job.type,
        "job_key": job.key,
        "inputs": json.dumps(digests),
    }


def stored_outcome(earlier: Marker, row: dict[str, Any], job: Job) -> Outcome:
    """The result of the earlier run. Raises `Incident` if that had other inputs than `row`, or has no result."""
    # A start id proves that this is the same job, whose variables another branch may have changed since.
    is_same_job = not row["keyed"] and START_ID in job.variables.raw
    if not is_same_job and (changed := _changed_inputs(json.loads(earlier.inputs), json.loads(row["inputs"]))):
        raise Incident(
            f"job {earlier.job_key} ran with the same key of store.once, but with other inputs: " + ", ".join(changed)
        )
    if earlier.result is None:
        raise Incident(
            f"job {earlier.job_key} committed past store.once, so its writes may be incomplete: "
            f"check them, and delete the inbox row {row['id']} to run it again"
        )
    return _stored.load_result(earlier.result)


async def _key_identity(job: Job, inputs: Mapping[str, InputValue], key: Key) -> list[Any] | None:
    """`None` if the job itself is the key. A default from a factory is new at each delivery, and so is no key."""
    if key is None or (isinstance(key, str) and inputs[key].is_generated):
        return None
    if isinstance(key, str):
        value = inputs[key].value
        if not isinstance(value, str | int) and _digest_if_readable(value) is None:
            value = inputs[key].sent
    else:
        value = key(job)
        value = await value if inspect.isawaitable(value) else value
        value = list(value) if isinstance(value, Iterator) else value
    if value is None or value == "":
        raise Incident("the key of store.once is empty, so this job cannot be told from others")
    return ["key", str(value) if type(value) is int else value]


def _digest_if_readable(value: Any) -> str | None:
    try:
        return _stored.digest(value)[:32]
    except _stored.HoldsIterator:
        return None


def _changed_inputs(before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """An input is unchanged if it was sent the same, or if it means the same.

    The first covers a random default, and the second `2.0` for `2`. An input that either run lacks is not compared.
    """
    sent_before, sent_now = before.pop(_AS_SENT, {}), now.pop(_AS_SENT)

    def is_changed(name: str) -> bool:
        if sent_before.get(name) == sent_now[name]:
            return False
        return name in sent_before if now[name] is None else before[name] != now[name]

    return sorted(filter(is_changed, before.keys() & now.keys()))
