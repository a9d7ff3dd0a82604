"""Printing figures, each as the median of its rounds and their range, and the verdict on each target."""

import operator
import statistics

_SCALES = {"µs": 1e6, "ms": 1e3, "%": 100, "MB": 1e-6}

verdicts: list[tuple[str, bool]] = []


class Figures(tuple):
    """A measurement, as one value for each round. Arithmetic pairs values of the same round."""

    @property
    def median(self):
        return statistics.median(self)

    def __sub__(self, other):
        return self._with(operator.sub, other)

    def __truediv__(self, other):
        return self._with(operator.truediv, other)

    def __rtruediv__(self, other):
        return Figures(other / value for value in self)

    def show(self, unit=""):
        middle, low, high = (_number(value * _SCALES.get(unit, 1)) for value in (self.median, min(self), max(self)))
        return f"{middle} {unit}".strip() + (f" ({low} to {high})" if len(self) > 1 else "")

    def _with(self, operation, other):
        return Figures(map(operation, self, other if isinstance(other, Figures) else [other] * len(self)))


def say(text=""):
    print(text, flush=True)


def row(name, *cells):
    say(f"  {name:<46}" + "".join(f"{cell:<32}" for cell in cells).rstrip())


def table(results, per="job"):
    row("", f"CPU per {per}", f"{per}s a second", "gateway's CPU")
    for name, turns in results.items():
        row(name, turns.cpu.show("µs"), (1 / turns.wall).show(), Figures([turns.gateway_cpu.median]).show("µs"))


def target(name, figures, unit="", *, at_most=None, at_least=None):
    holds = (at_most is None or figures.median <= at_most) and (at_least is None or figures.median >= at_least)
    bounds = (("at least", at_least), ("at most", at_most))
    wanted = ", ".join(f"{words} {Figures([bound]).show(unit)}" for words, bound in bounds if bound is not None)
    line = f"{name}: {figures.show(unit)}; target {wanted}"
    verdicts.append((line, holds))
    say(f"  {'holds ' if holds else 'MISSED'}  {line}")


def cpu_ratio(results, name, yardstick, **bounds):
    """Print one contender's CPU over another's, with a verdict if there are bounds, unless either was skipped."""
    if name in results and yardstick in results:
        title, ratio = f"CPU of [{name}] over [{yardstick}]", results[name].cpu / results[yardstick].cpu
        if bounds:
            target(title, ratio, **bounds)
        else:
            say(f"          {title}: {ratio.show()}")


def _number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.1f}" if abs(value) >= 10 else f"{value:.2f}"
