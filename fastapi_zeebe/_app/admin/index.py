"""An index of the embedded engine's instances, so that a page of them costs the same however many there are."""

from bisect import bisect_left, insort
from collections import Counter, defaultdict
from collections.abc import Iterator
from heapq import merge
from typing import TYPE_CHECKING, Literal, cast, get_args

if TYPE_CHECKING:
    from fastapi_zeebe._embedded.engine import Definition, Engine, Instance

InstanceState = Literal["active", "incident", "completed", "terminated"]
STATES: tuple[InstanceState, ...] = get_args(InstanceState)

UNCAUGHT_ERROR = "UNHANDLED_ERROR_EVENT"

_MOST_PENDING = 500


class InstanceIndex:
    """The keys of an engine's instances, sorted, for each model and state. Use it only on the engine's event loop.

    An instance is in the state `incident` if it has an active incident, or if a process that it called has one.
    """

    def __init__(self, engine: "Engine") -> None:
        self.engine = engine
        self._keys: defaultdict[tuple[Definition, InstanceState], list[int]] = defaultdict(list)
        self._states: dict[int, InstanceState] = {}
        self._called: dict[int, dict[int, Instance]] = {}
        # For an instance: itself and the instances below it, as far as they have incidents of their own.
        self._stuck: dict[int, dict[int, Instance]] = {}
        self._uncaught: dict[int, list[str]] = {}
        self._uncaught_by_type = Counter[str]()
        # Changes are applied in batches, since one command can change an instance thousands of times.
        self._pending = dict(engine.instances)
        engine.runtime.instances.watchers.append(self._note_change)

    def state_of(self, instance: "Instance") -> InstanceState:
        self._catch_up()
        return self._states[instance.key]

    def count(self, models: list["Definition"], state: InstanceState) -> int:
        self._catch_up()
        return sum(len(self._keys[model, state]) for model in models)

    def newest_first(
        self, models: list["Definition"], state: InstanceState | None, before: int | None
    ) -> Iterator["Instance"]:
        """The instances of these models in one state, or in any. With `before`, only those with a smaller key."""
        self._catch_up()
        groups = [self._keys[model, wanted] for model in models for wanted in ([state] if state else STATES)]
        keys = merge(*(_descending(group, before) for group in groups if group), reverse=True)
        return (self.engine.instances[key] for key in keys)

    def called_by(self, instance: "Instance") -> list["Instance"]:
        """The instances that its call activities started, ended ones too."""
        self._catch_up()
        return list(self._called.get(instance.key, {}).values())

    def stuck_below(self, instance: "Instance") -> list["Instance"]:
        """The instances with active incidents that it called, directly or not."""
        self._catch_up()
        return [stuck for stuck in self._stuck.get(instance.key, {}).values() if stuck is not instance]

    def uncaught_errors(self) -> dict[str, int]:
        """By job type, how many active incidents are for a BPMN error that nothing caught."""
        self._catch_up()
        return +self._uncaught_by_type

    def _note_change(self, instance: "Instance") -> None:
        self._pending[instance.key] = instance
        if len(self._pending) > _MOST_PENDING:
            self._catch_up()

    def _catch_up(self) -> None:
        pending, self._pending = self._pending, {}
        for instance in pending.values():
            self._update(instance)

    def _update(self, instance: "Instance") -> None:
        key, incidents = instance.key, instance.active_incidents
        self._uncaught_by_type.subtract(self._uncaught.pop(key, ()))
        if uncaught := [found.job.type for found in incidents if found.job and found.error_type == UNCAUGHT_ERROR]:
            self._uncaught[key] = uncaught
            self._uncaught_by_type.update(uncaught)
        if instance.caller is not None:
            _set_member(self._called, instance.caller.instance.key, instance, key in self.engine.instances)
        if bool(incidents) != (key in self._stuck.get(key, ())):
            for affected in _with_callers(instance):
                _set_member(self._stuck, affected.key, instance, bool(incidents))
                self._file(affected)
        self._file(instance)

    def _file(self, instance: "Instance") -> None:
        """Move an instance to the list for its present state, or out of the index if the engine has forgotten it."""
        key = instance.key
        if old := self._states.pop(key, None):
            keys = self._keys[instance.definition, old]
            del keys[bisect_left(keys, key)]
        if key in self.engine.instances:
            new = self._states[key] = "incident" if key in self._stuck else cast(InstanceState, instance.state.lower())
            insort(self._keys[instance.definition, new], key)


def _descending(keys: list[int], before: int | None) -> Iterator[int]:
    end = len(keys) if before is None else bisect_left(keys, before)
    return (keys[position] for position in reversed(range(end)))


def _with_callers(instance: "Instance") -> Iterator["Instance"]:
    yield instance
    while instance.caller is not None:
        instance = instance.caller.instance
        yield instance


def _set_member(groups: dict[int, dict[int, "Instance"]], key: int, member: "Instance", present: bool) -> None:
    """Add an instance to a group, or take it out. An empty group is deleted."""
    group = groups.setdefault(key, {})
    if present:
        group[member.key] = member
    else:
        group.pop(member.key, None)
    if not group:
        del groups[key]
