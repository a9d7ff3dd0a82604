"""Variables that are spelt in two ways.

Any variable may come with the start, so one that nothing sets is no fault. A finding takes two spellings of one name
that meet, at least one of them a handler's, and no sign that they are two variables.
"""

from collections.abc import Container, Iterator, Mapping
from functools import cache

from fastapi_zeebe._bpmn import Element
from fastapi_zeebe._contract.catalogue import JobEntry
from fastapi_zeebe._contract.expressions import Path
from fastapi_zeebe._contract.findings import Finding
from fastapi_zeebe._contract.models import Models, Site, process_of, scopes_of
from fastapi_zeebe._contract.order import Moment, Order
from fastapi_zeebe._contract.spelling import Spellings, folded
from fastapi_zeebe._contract.uses import Use, Uses


def misspelt_variables(
    models: Models, handlers: Mapping[Site, JobEntry], refused: Mapping[str, Mapping[str, str]]
) -> Iterator[Finding]:
    """`refused` has, by job type and variable, the Python spelling whose presence makes the job an incident."""
    uses, order = Uses(models, handlers), Order(models)
    family_of = _families(models)
    behind_outsiders = order.after((each, "done") for each in uses.foreign | uses.arrivals)
    families = {head: _Family(uses, order, behind_outsiders, refused) for head in dict.fromkeys(family_of.values())}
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
        self, uses: Uses, order: Order, behind_outsiders: Container[Moment], refused: Mapping[str, Mapping[str, str]]
    ) -> None:
        self._uses, self._order, self._refused = uses, order, refused
        self._reads: dict[Path, list[Use]] = {}
        self._shared: dict[Path, dict[Moment, Use]] = {}
        self._local: dict[tuple[Path, Element], Use] = {}
        self._read_at: set[tuple[Path, Element]] = set()
        self._names: dict[Path, dict[str, None]] = {}
        self._following = cache(self._follow)
        self._behind_reads = cache(lambda path: order.after(each.moment for each in self._reads[path]))
        self._behind_first_reads = cache(self._follow_first_reads)
        self._behind_outsiders = behind_outsiders

    def add_read(self, use: Use) -> None:
        self._names.setdefault(use.path[:-1], {})[use.path[-1]] = None
        self._reads.setdefault(use.path, []).append(use)
        self._read_at.add((use.path, use.element))

    def add_write(self, use: Use) -> None:
        self._names.setdefault(use.path[:-1], {})[use.path[-1]] = None
        if use.within is None:
            by_moment = self._shared.setdefault(use.path, {})
            by_moment[use.moment] = use  # A handler's comes after the model's.
        else:
            self._local[use.path, use.within] = use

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
        write = local or self._earlier_write(read, other)
        if write is None or not (read.job_type or write.job_type):
            return None
        if self._is_refused(read, other):
            return write
        if (other, read.element) in self._read_at or self._local_to(read, read.path):
            return None  # It tells the two apart, or is given its own.
        if local and local.element is read.element and read.job_type:
            return write  # A mapping that its own task's handler does not read is for nothing.
        if read.path in self._shared or write.moment in self._behind_first_reads(read.path, other):
            return None  # It is set somewhere, or was in use before the other was set.
        return None if not local and self._may_come_between(read, other) else write

    def _refused_source(self, read: Use, other: Path) -> Use | None:
        """A mapping from the Python spelling leaves that variable in sight, and so does not help."""
        if not self._is_refused(read, other) or (other, read.element) not in self._read_at:
            return None
        return next((each for each in self._reads[other] if each.moment == (read.element, "entered")), None)

    def _may_come_between(self, read: Use, other: Path) -> bool:
        """Others have their own habits of spelling, but they do not share our typos."""
        if folded(read.path[-1]) != folded(other[-1]):
            return False
        return read.moment not in self._following(other, True, read.job_type is None)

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
            if not self._local_to(read, path[:1])
            and (other, read.element) not in self._read_at
            and (other, read.element) not in self._local  # A mapping from the one spelling to the other.
            and not (is_habit and read.moment in self._behind_outsiders)
        ]

    def _is_refused(self, read: Use, other: Path) -> bool:
        return len(other) == 1 and self._refused.get(read.job_type or "", {}).get(read.path[0]) == other[0]

    def _local_to(self, read: Use, path: Path) -> Use | None:
        for scope in scopes_of(read.element):
            write = self._local.get((path, scope))
            # An element's own mappings and result come too late for what is evaluated as it is entered.
            if write and (write.element is not read.element or _is_in_time(write, read)):
                return write
        return None

    def _earlier_write(self, read: Use, path: Path) -> Use | None:
        origin = self._following(path, False, read.job_type is None).get(read.moment)
        return self._shared[path][origin] if origin else None

    def _follow(self, path: Path, undisturbed: bool, by_handlers: bool) -> dict[Moment, Moment]:
        stops = self._uses.foreign if undisturbed else set()
        if undisturbed and path in self._reads:  # Else nothing would ever read what was set.
            stops = stops | self._uses.arrivals
        writes = [each for each in self._shared.get(path, {}).values() if each.job_type or not by_handlers]
        return self._order.after((each.moment for each in writes), stop_at=stops)

    def _follow_first_reads(self, path: Path, other: Path) -> dict[Moment, Moment]:
        """What follows the reads of one that can happen before the other is set. In a loop, all else follows too."""
        reads = self._reads[path]
        setters = {each.element for each in self._shared.get(other, {}).values()}
        setters |= {each.element for each in reads if (other, each.element) in self._local}
        starts = {process_of(each.element) for each in reads}
        before = self._order.after(((process, "entered") for process in starts), stop_at=setters)
        return self._order.after(each.moment for each in reads if each.moment in before)


def _is_in_time(write: Use, read: Use) -> bool:
    if read.moment[1] == "entered":
        return write.moment[1] == "entered" and write.path == read.path and _is_loop_item(write)
    return write.moment[1] != "done" or read.moment[1] == "done"


def _is_loop_item(write: Use) -> bool:
    loop = write.element.multi_instance
    return loop is not None and write.path[0] == loop.input_element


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
