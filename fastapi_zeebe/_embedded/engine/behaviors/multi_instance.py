"""Multi-instance activities."""

import re
from dataclasses import dataclass
from typing import Any

from fastapi_zeebe._embedded.bpmn import MultiInstance
from fastapi_zeebe._embedded.engine.behaviors.base import Behavior
from fastapi_zeebe._embedded.engine.errors import Stuck
from fastapi_zeebe._embedded.engine.expressions import EXTRACT_VALUE_ERROR
from fastapi_zeebe._embedded.engine.records import Phase, Token

_VARIABLE_PATH = re.compile(r"=\s*([^\W\d]\w*)(\.\w+)*\s*")


def declare_output(token: Token, output_element: str) -> None:
    """If the output element only reads a variable, make it local, so that parallel iterations do not share it."""
    match = _VARIABLE_PATH.fullmatch(output_element)
    if match and match[1] not in ("true", "false", "null"):
        token.variables.setdefault(match[1], None)


@dataclass(slots=True)
class _Progress:
    """How far a multi-instance body has got."""

    items: list[Any]
    outputs: list[Any] | None = None
    """The list that the body made for its output collection, and so may change in place."""
    created: int = 0
    completed: int = 0
    fulfilled: bool = False


def _loop(token: Token) -> MultiInstance:
    assert token.element.multi_instance is not None
    return token.element.multi_instance


class Body(Behavior):
    """The scope around the iterations of a multi-instance activity."""

    def start(self, token: Token) -> None:
        loop = _loop(token)
        progress = token.progress = _Progress(self.expressions.value(loop.input_collection, token, "ARRAY"))
        first = progress.items[:1] if loop.sequential else progress.items
        self.runtime.check_room(len(first))
        if loop.output_collection:
            progress.outputs = token.variables[loop.output_collection] = [None] * len(progress.items)
        if not progress.items:
            self.runtime.complete(token)
        for _ in first:
            self._iterate(token)

    def _iterate(self, token: Token) -> None:
        loop, progress = _loop(token), token.progress
        child = self.runtime.enter(token.element, token)
        child.index = progress.created
        progress.created += 1
        child.variables["loopCounter"] = progress.created
        if loop.input_element:
            child.variables[loop.input_element] = progress.items[child.index]
        declare_output(child, loop.output_element)

    def before_child_leaves(self, token: Token, child: Token) -> None:
        loop, progress = _loop(token), token.progress
        if loop.output_collection:
            self._collect(token, child.index, self.expressions.value(loop.output_element, child))
        if loop.completion_condition:
            active, completed = len(token.children) - 1, progress.completed + 1
            counts = {
                "numberOfInstances": progress.created,
                "numberOfActiveInstances": active,
                "numberOfCompletedInstances": completed,
                "numberOfTerminatedInstances": progress.created - active - completed,
            }
            progress.fulfilled = self.expressions.boolean(loop.completion_condition, child, counts)

    def _collect(self, token: Token, index: int, output: Any) -> None:
        name, progress = _loop(token).output_collection, token.progress
        collection = token.variables[name]
        if not isinstance(collection, list) or index >= len(collection):
            raise Stuck(
                EXTRACT_VALUE_ERROR,
                f"Unable to update item {index + 1} of the output collection '{name}', because it is no longer a list "
                "of that length. This may happen when several elements write to the same variable.",
            )
        if collection is not progress.outputs:  # Another scope may share a list that was written over ours.
            progress.outputs = token.variables[name] = list(collection)
        # The one value that is changed in place: a copy for each iteration would take quadratic time.
        progress.outputs[index] = output

    def child_ended(self, token: Token, child: Token) -> None:
        progress = token.progress
        progress.completed += child.phase is Phase.COMPLETED
        if child.compensations:
            self.runtime.events.add_compensations(token, token.element, [event for _, event in child.compensations])
        if progress.fulfilled:
            self.runtime.clear(token, self.runtime.complete)
        elif progress.created < len(progress.items):
            self._iterate(token)
        elif not token.children:
            self.runtime.complete(token)

    def before_leaving(self, token: Token) -> None:
        if name := _loop(token).output_collection:
            token.scope.propagate({name: token.variables[name]})
