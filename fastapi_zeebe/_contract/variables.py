"""Variables that are spelt in two ways.

Any variable may come with the start, so one that nothing sets is no fault. A finding takes two spellings of one name
that meet, at least one of them a handler's, and no sign that they are two variables.
"""

from collections.abc import Iterator, Mapping
from functools import cache

from fastapi_zeebe._contract.catalogue import JobEntry
from fastapi_zeebe._contract.expressions import Path
from fastapi_zeebe._contract.findings import Finding
from fastapi_zeebe._contract.models import Models, Site, process_of, scopes_of
from fastapi_zeebe._contract.order import Moment, Order
from fastapi_zeebe._contract.outsiders import Outsiders
from fastapi_zeebe._contract.reach import Reach
from fastapi_zeebe._contract.spelling import Spellings, folded
from fastapi_zeebe._contract.uses import Use, Uses, Write
from fastapi_zeebe._embedded.bpmn import Element


def misspelt_variables(
    models: Models, handlers: Mapping[Site, JobEntry], refused: Mapping[str, Mapping[str, str]]
) -> Iterator[Finding]:
    """`refused` has, by job type and variable, the Python spelling whose presence makes the job an incident."""
    uses, order = Uses(models, handlers), Order(models)
    family_of = _families(models)
    outsiders = Outsiders(models, handlers, order)
    families = {head: _Family(uses, order, outsiders, refused) for head in dict.fromkeys(family_of.values())}
    for use in uses.reads:
        families[family_of[process_of(use.element)]].add_read(use)
    for use in uses.writes:
        families[family_of[process_of(use.element)]].add_write(use)
    for family in families.values():
        for read, other, verb in family.clashes():
            name, nearest = ".".join(read.path), ".".join(other.path)
            message = f"{_who(read)} reads {name!r}, but {_who(other)} {verb} {nearest!r} at {other.element.id!r}"
            if refused.get(read.job_type or "", {}).get(name) == nearest:
                message += ", and a job that has this spelling is refused unless Variable(...) names the one meant"
            yield Finding(
                kind="misspelt-variable",
                file=models.file_of(read.element),
                element_id=read.element.id,
                name=name,
                nearest=nearest,
                message=message,
            )


class _Family:
    """Processes that call one another, and so may share variables."""

    def __init__(
        self, uses: Uses, order: Order, outsiders: Outsiders, refused: Mapping[str, Mapping[str, str]]
    ) -> None:
        self._uses, self._order, self._outsiders, self._refused = uses, order, outsiders, refused
        self._reads: dict[Path, list[Use]] = {}
        self._writes: dict[Path, list[Write]] = {}
        self._shared: set[Path] = set()
        self._local: dict[tuple[Path, Element], Write] = {}
        self._read_at: dict[tuple[Path, Element], Use] = {}
        self._names: dict[Path, dict[str, None]] = {}
        self._reach = cache(self._follow)
        self._behind_reads = cache(lambda path: order.after(each.moment for each in self._reads[path]))
        self._behind_first_reads = cache(self._follow_first_reads)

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
        spellings = {parent: Spellings(names) for parent, names in self._names.items()}
        for path, reads in self._reads.items():
            others = [(*path[:-1], name) for name in spellings[path[:-1]].near(path[-1])]
            is_set = any(each in self._shared for each in (path, *others))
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
        if (other, read.element) in self._read_at or self._is_given(read, read.path):
            return None  # It tells the two apart, or is given its own.
        if write is local and write.element is read.element and read.job_type:
            return write  # A mapping that its own task's handler does not read is for nothing.
        if read.path in self._shared or write.moment in self._behind_first_reads(read.path, other):
            return None  # It is set somewhere, or was in use before the other was set.
        return None if write is not local and self._may_come_between(read, other) else write

    def _refused_source(self, read: Use, other: Path) -> Use | None:
        """A mapping from the Python spelling leaves that variable in sight, and so does not help."""
        source = self._read_at.get((other, read.element)) if self._is_refused(read, other) else None
        return source if source and source.moment[1] != "done" else None

    def _may_come_between(self, read: Use, other: Path) -> bool:
        """Others have their own habits of spelling, but they do not share our typos."""
        if folded(read.path[-1]) != folded(other[-1]):
            return False
        return not self._reach(other, True, read.job_type is None).seen_by(read)

    def _clashing_reads(self, path: Path, other: Path) -> Iterator[tuple[Use, Use]]:
        """Both would have to come with the start."""
        reads, rivals = self._from_the_start(path, other), self._from_the_start(other, path)
        if not reads or not rivals:
            return
        mine, theirs = (next((use for use in each if use.job_type), None) for each in (reads, rivals))
        # A model's spelling yields to a handler's, and else the rarer one is at fault.
        if theirs and (not mine or (len(reads), other) < (len(rivals), path)):
            behind, ahead = self._behind_reads(other), self._behind_reads(path)
            if any(each.moment in behind for each in reads) or any(each.moment in ahead for each in rivals):
                yield from ((read, theirs) for read in reads)

    def _from_the_start(self, path: Path, other: Path) -> list[Use]:
        is_habit = folded(path[-1]) == folded(other[-1])
        return [
            read
            for read in self._reads[path]
            if not self._is_given(read, path[:1])
            and (other, read.element) not in self._read_at
            and (other, read.element) not in self._local  # A mapping from the one spelling to the other.
            and not (is_habit and read.moment in self._outsiders.behind)
        ]

    def _is_refused(self, read: Use, other: Path) -> bool:
        return len(other) == 1 and self._refused.get(read.job_type or "", {}).get(read.path[0]) == other[0]

    def _is_given(self, read: Use, path: Path) -> bool:
        """A local variable of a calling process is as good as one of its own."""
        write = self._local_to(read, path) or self._reach(path, False, False).seen_by(read)
        return write is not None and write.is_local

    def _local_to(self, read: Use, path: Path) -> Write | None:
        for scope in scopes_of(read.moment[0]):
            write = self._local.get((path, scope))
            if write and (write.step < read.step if scope is read.moment[0] else write.moment[1] == "entered"):
                return write
        return None

    def _earlier_write(self, read: Use, path: Path) -> Write | None:
        """For what the model reads, only a handler's counts."""
        if any((record := self._local_to(read, each)) and record.is_opaque for each in _records_around(path)):
            return None
        return self._reach(path, False, read.job_type is None).seen_by(read)

    def _follow(self, path: Path, undisturbed: bool, by_handlers: bool) -> Reach:
        records = (write for each in _records_around(path) for write in self._writes.get(each, ()))
        stops = {write.moment for write in records if write.is_opaque}  # Its fields are replaced with unknown ones.
        if undisturbed:
            # What arrives counts only if the variable is read, as else nothing would ever read what was set.
            outsiders = self._outsiders.all if path in self._reads else self._outsiders.work
            stops = stops | outsiders if stops else outsiders
        writes = [each for each in self._writes.get(path, ()) if each.job_type or not by_handlers]
        return Reach(writes, self._uses, self._order, stops)

    def _follow_first_reads(self, path: Path, other: Path) -> set[Moment]:
        """What follows the reads of one that can happen before the other is set. In a loop, all else follows too."""
        reads, readers = self._reads[path], {each.element for each in self._reads[path]}
        setters = [each for each in self._writes[other] if not each.is_local or each.element in readers]
        first_steps: dict[Moment, int] = {(each.element, "done"): each.step for each in reversed(setters)}

        def decided_at(read: Use) -> Moment:
            is_setters_input = read.job_type is not None and read.step < first_steps.get(read.moment, 0)
            return (read.element, "working") if is_setters_input else read.moment

        before = self._order.ways_to(map(decided_at, reads), stop_at=first_steps)
        return self._order.after(each.moment for each in reads if decided_at(each) in before)


def _records_around(path: Path) -> Iterator[Path]:
    return (path[:length] for length in range(1, len(path)))


def _families(models: Models) -> dict[Element, Element]:
    """For each process, one that stands for all that it calls or is called by."""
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


def _who(use: Use) -> str:
    return f"the handler of {use.job_type!r}" if use.job_type else "the model"
