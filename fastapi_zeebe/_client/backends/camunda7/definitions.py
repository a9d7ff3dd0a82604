"""Facts about a model that the engine's answers leave out: its version, and which BPMN errors it catches."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any
from xml.etree.ElementTree import Element, ParseError, fromstring

from fastapi_zeebe._client.backends.camunda7.errors import expected
from fastapi_zeebe._client.backends.camunda7.rest import Rest
from fastapi_zeebe._client.http.channel import segment
from fastapi_zeebe._model.errors import EngineRejected, ZeebeError
from fastapi_zeebe._telemetry.logs import log

BPMN = "http://www.omg.org/spec/BPMN/20100524/MODEL"
_ANY_CODE = ""
_LOOKUP_TIMEOUT = 2
_MAX_MODELS = 256


class Definitions:
    """A cache of facts about process definitions. A definition never changes, so each is read once."""

    def __init__(self, rest: Rest) -> None:
        self._rest = rest
        self._identities: dict[str, tuple[str, int]] = {}
        self._models: dict[str, _Catches] = {}

    async def version(self, definition_id: str) -> int:
        """0 if it cannot be read: by now a task is locked or an instance started, and must not be lost for this."""
        try:
            return (await self._identify(definition_id))[1]
        except ZeebeError as error:
            log.debug("the version of process definition %s could not be read: %s", definition_id, error)
            return 0

    async def process_id(self, definition_id: str | None) -> str:
        """Empty for a task or an incident that belongs to no process."""
        return (await self._identify(definition_id))[0] if definition_id else ""

    async def _identify(self, definition_id: str) -> tuple[str, int]:
        # An id is `process:version:uuid`, unless that would pass 64 characters.
        parts = definition_id.split(":")
        if len(parts) == 3 and parts[1].isdecimal():
            return parts[0], int(parts[1])
        if definition_id not in self._identities:
            answer = await self._rest.read(f"/process-definition/{segment(definition_id)}", timeout=_LOOKUP_TIMEOUT)
            with expected():
                self._identities[definition_id] = answer["key"], answer["version"]
        return self._identities[definition_id]

    async def catches(self, code: str, task: Mapping[str, Any]) -> bool:
        """Whether the task's process, or one that called it, has a catch event for this error."""
        model = await self._model(task["processDefinitionId"])
        instance, elements = task["processInstanceId"], [task["activityId"]]
        while not (elements and all(model.catches(code, element) for element in elements)):
            callers = await self._rest.read("/process-instance", {"subProcessInstance": instance})
            if not callers:
                return False
            model = await self._model(callers[0]["definitionId"])
            query = {"processInstanceId": callers[0]["id"], "activityType": "callActivity", "unfinished": True}
            calls = await self._rest.read("/history/activity-instance", query)
            # Only the history tells which call activity it was. Without one, each must catch the error.
            elements = [call["activityId"] for call in calls if call["calledProcessInstanceId"] == instance]
            instance, elements = callers[0]["id"], elements or model.call_activities
        return True

    async def _model(self, definition_id: str) -> "_Catches":
        if (model := self._models.get(definition_id)) is None:
            answer = await self._rest.read(f"/process-definition/{segment(definition_id)}/xml")
            if len(self._models) >= _MAX_MODELS:
                self._models.clear()
            model = self._models[definition_id] = _Catches(parse(answer["bpmn20Xml"]))
        return model


def parse(text: str) -> Element:
    try:
        return fromstring(text.lstrip("\ufeff"))
    except ParseError:
        raise EngineRejected("the engine's copy of the model cannot be read: deploy it in UTF-8") from None


class _Catches:
    """The error events of one BPMN file."""

    def __init__(self, root: Element) -> None:
        self.call_activities = [call.get("id", "") for call in root.iter(f"{{{BPMN}}}callActivity")]
        self._parents: dict[str, str] = {}
        # By the element that it guards: each catch's code, and the event sub-process that it starts, if any.
        self._guards: defaultdict[str, list[tuple[str, str | None]]] = defaultdict(list)
        codes = {error.get("id"): error.get("errorCode", _ANY_CODE) for error in root.iter(f"{{{BPMN}}}error")}
        for parent in root.iter():
            for child in parent.iterfind(f"{{{BPMN}}}*[@id]"):
                self._parents[child.attrib["id"]] = parent.get("id", "") if parent is not root else ""
                if (trigger := child.find(f"{{{BPMN}}}errorEventDefinition")) is None:
                    continue
                reference = trigger.get("errorRef", _ANY_CODE)
                code = codes.get(reference, reference)  # As in the engine, a dangling reference is the code itself.
                if child.tag.endswith("}boundaryEvent"):
                    self._guards[child.get("attachedToRef", "")].append((code, None))
                elif child.tag.endswith("}startEvent") and (handler := parent.get("id")):
                    self._guards[self._parents[handler]].append((code, handler))

    def catches(self, code: str, element: str) -> bool:
        came_from = ""
        while element:
            # An event sub-process does not catch what is thrown inside it.
            if any(caught in (code, _ANY_CODE) and by != came_from for caught, by in self._guards.get(element, ())):
                return True
            came_from, element = element, self._parents.get(element, "")
        return False
