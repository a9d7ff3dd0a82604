"""Which elements of the deployed models some instance has reached."""

import hashlib
import threading
from typing import TypedDict

from fastapi_zeebe._embedded.engine import Engine
from fastapi_zeebe._model.options import suggestion
from fastapi_zeebe.testing._errors import HarnessError
from fastapi_zeebe.testing._stand_ins import MOCK_FILE

__tracebackhide__ = True


class ModelCoverage(TypedDict):
    process_id: str
    file: str
    content: bytes
    parts: list[str]
    unreached: list[str]


class Coverage:
    """A record of which elements and sequence flows instances have reached. Each content of a model counts
    separately.
    """

    def __init__(self) -> None:
        self._models: dict[str, ModelCoverage] = {}
        self._lock = threading.Lock()

    def unreached(self, process_id: str) -> list[str]:
        """The ids of the elements, then of the flows, that no instance reached. Raises `HarnessError` for an unknown
        id.
        """
        models = [model for model in self._models.values() if model["process_id"] == process_id]
        if not models:
            known = [model["process_id"] for model in self._models.values()]
            raise HarnessError(f"no process {process_id!r} was deployed{suggestion(process_id, known)}")
        return list(dict.fromkeys(part for model in models for part in model["unreached"]))

    def assert_complete(self, process_id: str, *more: str) -> None:
        """Raise `AssertionError` if any element or flow of these processes was never reached."""
        gaps = [f"{name}: {', '.join(missing)}" for name in (process_id, *more) if (missing := self.unreached(name))]
        if gaps:
            raise AssertionError("No test has reached:\n  " + "\n  ".join(gaps))

    def report(self) -> str:
        """One line for each process."""
        lines = []
        for model in self._models.values():
            total, missing = len(model["parts"]), model["unreached"]
            line = f"{model['process_id']} ({model['file']}): {total - len(missing)} of {total} reached"
            lines.append(f"{line}; not {', '.join(missing)}" if missing else line)
        return "\n".join(sorted(lines))

    def _merge(self, models: dict[str, ModelCoverage]) -> None:
        with self._lock:
            for identity, model in models.items():
                still = set(self._models.get(identity, model)["unreached"])
                self._models[identity] = {**model, "unreached": [part for part in model["unreached"] if part in still]}


def coverage_of(engine: Engine) -> Coverage:
    reached: dict[int, set[str]] = {key: set() for key in engine.definitions}
    for instance in engine.instances.values():
        reached.get(instance.definition.key, set()).update(step.element_id for step in instance.history)
    found = Coverage()
    for key, definition in engine.definitions.items():
        if definition.resource_name.startswith(MOCK_FILE):
            continue
        parts = [*definition.element_ids, *definition.flow_ids]
        model = ModelCoverage(
            process_id=definition.id,
            file=definition.resource_name,
            content=definition.content,
            parts=parts,
            unreached=[part for part in parts if part not in reached[key]],
        )
        found._merge({f"{definition.id} {hashlib.sha256(definition.content).hexdigest()}": model})
    return found


coverage = Coverage()
"""What all the harnesses that have closed in this process have reached."""
