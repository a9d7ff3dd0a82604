"""Finds variables that are spelt in two ways.

A variable that nothing sets is no fault, since any variable may come with the start. A finding needs two spellings of
one name that meet, at least one of them a handler's, and no sign that they are two different variables.
"""

from collections.abc import Iterator, Mapping
from functools import cache

from fastapi_zeebe._contract.data_flow import DataFlow
from fastapi_zeebe._contract.expressions import Path
from fastapi_zeebe._contract.findings import Finding
from fastapi_zeebe._contract.models import Models, process_of, scopes_of
from fastapi_zeebe._contract.order import Moment
from fastapi_zeebe._contract.spelling import Spellings, folded
from fastapi_zeebe._contract.uses import Use, Write
from fastapi_zeebe._contract.visibility import Visibility
from fastapi_zeebe._embedded.bpmn import Element


def misspelt_variables(flow: DataFlow, refused: Mapping[str, Mapping[str, str]]) -> Iterator[Finding]:
    """`refused` gives, by job type and variable, the Python spelling that makes a job an incident."""
    uses, head_of = flow.uses, _group_heads(flow.models)
    groups = {head: _ProcessGroup(flow, refused) for head in dict.fromkeys(head_of.values())}
    for use in uses.reads:
        groups[head_of[process_of(use.element)]].add_read(use)
    for use in uses.writes:
        groups[head_of[process_of(use.element)]].add_write(use)
    for group in groups.values():
        for read, other, verb in group.clashes():
            name, nearest = ".".join(read.path), ".".join(other.path)
            message = (
                f"{_subject(read)} reads {name!r}, but {_subject(other)} {verb} {nearest!r} at {other.element.id!r}"
            )
            if refused.get(read.job_type or "", {}).get(name) == nearest:
                message += ", and a job that has this spelling is refused unless Variable(...) names the one meant"
            yield flow.models.finding_at(read.element, "misspelt-variable", name, message, nearest)


class _ProcessGroup:
    """The reads and writes of processes that call one another, and so may share variables."""

    def __init__(self, flow: DataFlow, refused: Mapping[str, Mapping[str, str]]) -> None:
        self._uses, self._order, self._unknown_writes = flow.uses, flow.order, flow.unknown_writes
        self._refused = refused
        self._reads: dict[Path, list[Use]] = {}
        self._writes: dict[Path, list[Write]] = {}
        self._shared: set[Path] = set()
        self._local: dict[tuple[Path, Element], Write] = {}
        self._read_at: dict[tuple[Path, Element], Use] = {}
        self._names: dict[Path, dict[str, None]] = {}
        self._visibility = cache(self._follow)
        self._after_reads = cache(lambda path: flow.order.after(read.moment for read in self._reads[path]))
        self._after_first_reads = cache(self._follow_first_reads)

    def add_read(self, use: Use) -> None:
        self._names.setdefault(use.path[:-1], {})[use.path[-1]] = None
        self._reads.setdefault(use.path, []).append(use)
        self._read_at.setdefault((use.path, use.element), use)

    def add_write(self, write: Write) -> None:
        self._names.setdefault(write.path[:-1], {})[write.path[-1]] = None
        self._writes.setdefault(write.path, []).append(write)
        if write.is_local:
            self._local.setdefault((write.path, write.holder), write)
        else:
            self._shared.add(write.path)

    def clashes(self) -> Iterator[tuple[Use, Use, str]]:
        """Each misspelt read, with the use that has the other spelling, and whether that one sets or reads it."""
        spellings = {parent: Spellings(names) for parent, names in self._names.items()}
        for path, reads in self._reads.items():
            others = [(*path[:-1], name) for name in spellings[path[:-1]].near(path[-1])]
            is_set = any(spelling in self._shared for spelling in (path, *others))
            for other in others:
                for read in reads:
                    if write := self._clashing_write(read, other):
                        yield read, write, "sets"
                    elif source := self._refused_source(read, other):
                        yield read, source, "reads"
                if not is_set and other in self._reads:
                    yield from ((read, rival, "reads") for read, rival in self._clashing_reads(path, other))

    def _clashing_write(self, read: Use, other: Path) -> Use | None:
        local = self._local_to(read, other)
        write = local if local and (read.job_type or local.job_type) else self._earlier_write(read, other)
        if write is None:
            return None
        if self._is_refused(read, other):
            return write
        if (other, read.element) in self._read_at or self._is_set_locally(read, read.path):
            return None  # The element reads both spellings, or has a local variable of its own spelling.
        if write is local and write.element is read.element and read.job_type:
            return write  # An input mapping that its task's handler does not read is useless.
        if read.path in self._shared or write.moment in self._after_first_reads(read.path, other):
            return None  # This spelling is set somewhere, or is read before the other is set.
        return None if write is not local and self._may_be_set_between(read, other) else write

    def _refused_source(self, read: Use, other: Path) -> Use | None:
        """A mapping that reads the Python spelling. The job still sees that variable, and is refused."""
        source = self._read_at.get((other, read.element)) if self._is_refused(read, other) else None
        return source if source and source.moment[1] != "done" else None

    def _may_be_set_between(self, read: Use, other: Path) -> bool:
        """Whether an unknown writer may set the spelling that is read. It may use another case, but not our typo."""
        if folded(read.path[-1]) != folded(other[-1]):
            return False
        return not self._visibility(other, True, read.job_type is None).write_seen_by(read)

    def _clashing_reads(self, path: Path, other: Path) -> Iterator[tuple[Use, Use]]:
        """Reads of two spellings that nothing sets, so that both would have to come with the start."""
        reads, rivals = self._reads_of_start_variable(path, other), self._reads_of_start_variable(other, path)
        if not reads or not rivals:
            return
        own_handler_read, rival_handler_read = (
            next((use for use in uses if use.job_type), None) for uses in (reads, rivals)
        )
        # Blame the model's spelling before a handler's. Between two handlers, blame the rarer spelling.
        if rival_handler_read and (not own_handler_read or (len(reads), other) < (len(rivals), path)):
            after_rival, after_own = self._after_reads(other), self._after_reads(path)
            if any(read.moment in after_rival for read in reads) or any(rival.moment in after_own for rival in rivals):
                yield from ((read, rival_handler_read) for read in reads)

    def _reads_of_start_variable(self, path: Path, other: Path) -> list[Use]:
        differs_only_in_case = folded(path[-1]) == folded(other[-1])
        return [
            read
            for read in self._reads[path]
            if not self._is_set_locally(read, path[:1])
            and (other, read.element) not in self._read_at
            and (other, read.element) not in self._local  # A mapping from the one spelling to the other.
            and not (differs_only_in_case and read.moment in self._unknown_writes.later)
        ]

    def _is_refused(self, read: Use, other: Path) -> bool:
        return len(other) == 1 and self._refused.get(read.job_type or "", {}).get(read.path[0]) == other[0]

    def _is_set_locally(self, read: Use, path: Path) -> bool:
        """Whether the read sees a local variable of this spelling, in its own process or a calling one."""
        write = self._local_to(read, path) or self._visibility(path, False, False).write_seen_by(read)
        return write is not None and write.is_local

    def _local_to(self, read: Use, path: Path) -> Write | None:
        for scope in scopes_of(read.moment[0]):
            write = self._local.get((path, scope))
            if write and (write.step < read.step if scope is read.moment[0] else write.moment[1] == "entered"):
                return write
        return None

    def _earlier_write(self, read: Use, path: Path) -> Write | None:
        """A write that the read can see. If the model does the reading, only handlers' writes count."""
        if any((write := self._local_to(read, outer)) and write.is_opaque for outer in _enclosing_paths(path)):
            return None
        return self._visibility(path, False, read.job_type is None).write_seen_by(read)

    def _follow(self, path: Path, undisturbed: bool, by_handlers: bool) -> Visibility:
        records = (write for record in _enclosing_paths(path) for write in self._writes.get(record, ()))
        stops = {write.moment for write in records if write.is_opaque}  # Its fields are replaced with unknown ones.
        if undisturbed:
            # Messages and forms count only if this spelling is read somewhere. Otherwise the write is never used.
            unknown_writes = self._unknown_writes.all if path in self._reads else self._unknown_writes.work
            stops = stops | unknown_writes if stops else unknown_writes
        writes = [write for write in self._writes.get(path, ()) if write.job_type or not by_handlers]
        return Visibility(writes, self._uses, self._order, stops)

    def _follow_first_reads(self, path: Path, other: Path) -> set[Moment]:
        """The moments that follow a read of `path` which can happen before `other` is ever set."""
        reads, readers = self._reads[path], {read.element for read in self._reads[path]}
        setters = [write for write in self._writes[other] if not write.is_local or write.element in readers]
        first_steps: dict[Moment, int] = {(setter.element, "done"): setter.step for setter in reversed(setters)}

        def decided_at(read: Use) -> Moment:
            is_setters_input = read.job_type is not None and read.step < first_steps.get(read.moment, 0)
            return (read.element, "working") if is_setters_input else read.moment

        before = self._order.paths_to(map(decided_at, reads), stop_at=first_steps)
        return self._order.after(read.moment for read in reads if decided_at(read) in before)


def _enclosing_paths(path: Path) -> Iterator[Path]:
    return (path[:length] for length in range(1, len(path)))


def _group_heads(models: Models) -> dict[Element, Element]:
    """By process, one process that represents all those that it calls or is called by."""
    related: dict[Element, list[Element]] = {process: [] for process in models.processes}
    for process, calls in models.callers.items():
        for caller in map(process_of, calls):
            related[process].append(caller)
            related[caller].append(process)
    heads: dict[Element, Element] = {}
    for head in models.processes:
        pending = [head]
        for process in pending:
            if process not in heads:
                heads[process] = head
                pending += related[process]
    return heads


def _subject(use: Use) -> str:
    return f"the handler of {use.job_type!r}" if use.job_type else "the model"
