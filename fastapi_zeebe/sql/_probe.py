"""The probe: an empty process whose instances show how far the engine's search has got."""

import asyncio
import uuid

from fastapi_zeebe._client.client import ZeebeClient
from fastapi_zeebe._model.errors import NotFound, ZeebeError

PROBE_ID = "fastapi-zeebe-search-probe"

_READ_FIX = f"give the client READ_PROCESS_INSTANCE for your processes and for {PROBE_ID}"
_START_FIX = f"give the client CREATE for resources, and CREATE_PROCESS_INSTANCE for {PROBE_ID}"
_HISTORY_FIX = "let the client read the history of variables, and keep that at the level 'audit' or 'full'"

_MODEL = f"""<?xml version="1.0" encoding="UTF-8"?>
<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" id="probe" targetNamespace="urn:fastapi-zeebe">
  <process id="{PROBE_ID}" name="Search probe of the fastapi-zeebe outbox" isExecutable="true">
    <startEvent id="start"/>
    <sequenceFlow id="flow" sourceRef="start" targetRef="end"/>
    <endEvent id="end"/>
  </process>
</definitions>
"""


async def start_probe(client: ZeebeClient, start_id: str) -> str:
    """Start an instance, which ends at once, and give its key. The process is deployed the first time."""
    try:
        return (await client.start_process(PROBE_ID, start_id=start_id)).key
    except NotFound:
        await client.deploy({f"{PROBE_ID}.bpmn": _MODEL})
        return (await client.start_process(PROBE_ID, start_id=start_id)).key


async def diagnose(client: ZeebeClient, *, has_probe: bool, wait: float) -> tuple[str, str] | None:
    """For `doctor`: what would keep a start in doubt from being resolved, and how to fix it. `None` if nothing would.

    A search that lacks the permission finds nothing and gives no error, so the only real test is to start the probe.
    """
    start_id = uuid.uuid4().hex
    fix = _READ_FIX if has_probe else _HISTORY_FIX
    try:
        await client.find_process(start_id)
        if has_probe:
            try:
                await start_probe(client, start_id)
            except ZeebeError as error:
                return f"{PROBE_ID} cannot be deployed or started: {error}", _START_FIX
            async with asyncio.timeout(wait):
                while await client.find_process(start_id) is None:  # noqa: ASYNC110 - the search has no event.
                    await asyncio.sleep(0.5)
    except TimeoutError:
        return f"the search does not show an instance of {PROBE_ID} after {wait:g} s", f"{fix}; or check the exporter"
    except ZeebeError as error:
        return f"the search fails: {error}", fix
    return None
