import re
from dataclasses import dataclass, field
from typing import Any

from fastapi_zeebe._embedded.bpmn import MultiInstance
from fastapi_zeebe._embedded.engine.behaviors.base import Behavior
from fastapi_zeebe._embedded.engine.records import Phase, Token

_VARIABLE_PATH = re.compile(r"=\s*([^\W\d]\w*)(\.\w+)*\s*")


def declare_output(token: Token, output_element: str) -> None:
    """If the output element only reads a variable, that variable is local, so that parallel runs do not share it."""
    match = _VARIABLE_PATH.fullmatch(output_element)
    if match and match[1] not in ("true", "false", "null"):
        token.variables.setdefault(match[1], None)


@dataclass(slots=True)
class _Progress:
    items: list[Any]
    outputs: list[Any] = field(default_factory=list)
    created: int = 0
    completed: int = 0
    fulfilled: bool = False


def _loop(token: Token) -> MultiInstance:
    assert token.element.multi_instance is not None
    return token.element.multi_instance


class Body(Behavior):
    def start(self, token: Token) -> None:
        loop = _loop(token)
        progress = token.progress = _Progress(self.expressions.typed(loop.input_collection, token, list))
        first = progress.items[:1] if loop.sequential else progress.items
        self.runtime.check_room(len(first))
        if loop.output_collection:
            # The one value that is changed in place: a copy for each iteration would take quadratic time.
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
            progress.outputs[child.index] = self.expressions.value(loop.output_element, child)
        if loop.completion_condition:
            active, completed = len(token.children) - 1, progress.completed + 1
            counts = {
                "numberOfInstances": progress.created,
                "numberOfActiveInstances": active,
                "numberOfCompletedInstances": completed,
                "numberOfTerminatedInstances": progress.created - active - completed,
            }
            variables = child.visible_variables().new_child(counts)
            progress.fulfilled = self.expressions.boolean(loop.completion_condition, variables)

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
            token.scope.propagate({name: token.progress.outputs})
