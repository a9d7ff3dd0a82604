"""BPMN models as data.

`read_bpmn` takes any well-formed model, finished or not. `check_deployable` then says whether Zeebe would deploy it
and the embedded engine can run it. Attributes stay as they are written: one that starts with `=` is a FEEL expression.
"""

from fastapi_zeebe._embedded.bpmn.attributes import MAX_NAME_LENGTH
from fastapi_zeebe._embedded.bpmn.model import (
    BpmnModelError,
    Element,
    EventDefinition,
    EventKind,
    Flow,
    Kind,
    Listener,
    Model,
    MultiInstance,
    Problem,
    VariableMapping,
)
from fastapi_zeebe._embedded.bpmn.reader import MAX_MODEL_BYTES, MAX_NESTING, read_bpmn
from fastapi_zeebe._embedded.bpmn.validation import check_deployable

__all__ = [
    "MAX_MODEL_BYTES",
    "MAX_NAME_LENGTH",
    "MAX_NESTING",
    "BpmnModelError",
    "Element",
    "EventDefinition",
    "EventKind",
    "Flow",
    "Kind",
    "Listener",
    "Model",
    "MultiInstance",
    "Problem",
    "VariableMapping",
    "check_deployable",
    "read_bpmn",
]
