"""Contenders take turns, round after round, so that a change in the machine's speed affects them all alike."""

from contextlib import ExitStack
from dataclasses import dataclass

from benchmarks.processes import Unavailable
from benchmarks.report import Figures, say


@dataclass(frozen=True)
class Effort:
    """How long to measure for."""

    rounds: int
    seconds: float  # Of one contender's turn.
    quick: bool


FULL = Effort(rounds=5, seconds=0.6, quick=False)
QUICK = Effort(rounds=3, seconds=0.15, quick=True)


@dataclass(frozen=True)
class Turns:
    """One contender's figures, one for each round."""

    cpu: Figures
    gateway_cpu: Figures
    wall: Figures

    @classmethod
    def of(cls, batches):
        return cls(*(Figures(getattr(batch, name) for batch in batches) for name in ("cpu", "gateway_cpu", "wall")))


def work(contender, count):
    return contender.work(count)


def in_turns(contenders, effort, turn=work, least=64):
    """By name, the `Turns` of each contender that could be set up. `turn(contender, count)` gives a `Batch`."""
    with ExitStack() as stack:
        running = entered(contenders, stack)
        counts = {name: _warm_up(contender, turn, least, effort.seconds) for name, contender in running.items()}
        rounds = [{name: turn(running[name], counts[name]) for name in running} for _ in range(effort.rounds)]
    return {name: Turns.of([batches[name] for batches in rounds]) for name in running}


def entered(contenders, stack):
    running = {}
    for name, contender in contenders.items():
        try:
            running[name] = stack.enter_context(contender)
        except Unavailable as reason:
            say(f"  {name}: skipped, as {reason}")
    return running


def _warm_up(contender, turn, least, seconds):
    """Gives the count that makes a turn last for about that many seconds."""
    count = least
    for share in (0.3, 1):
        count = max(least, round(share * seconds / turn(contender, count).wall))
    return count
