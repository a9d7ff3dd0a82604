"""The probe: an empty process whose instances show how far the engine's search has got."""

from fastapi_zeebe._client.client import ZeebeClient
from fastapi_zeebe._model.errors import NotFound

PROBE_ID = "fastapi-zeebe-search-probe"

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
