"""Whatever the model and the order of events, no token is lost or left behind."""

import itertools
import random
from collections import Counter

import pytest

from fastapi_zeebe._embedded.engine import Engine, JobState
from tests.support import bpmn as b

HOUR = 3_600_000


class Models:
    """Block-structured, so every instance can run to its end."""

    def __init__(self, rng):
        self.rng, self.numbers = rng, itertools.count()

    def id(self):
        return f"e{next(self.numbers)}"

    def maybe(self, chance=0.25):
        return self.rng.random() < chance

    def row(self, depth, may_end=False):
        row = [self.element(depth) for _ in range(self.rng.randint(1, 2))]
        if may_end and self.maybe():
            row.append(b.end_event(self.id(), self.rng.choice([b.terminate(), b.error("E"), b.escalation("S")])))
        return row

    def trigger(self):
        return self.rng.choice([b.timer("PT1H"), b.message(self.id(), '="k"'), b.signal(self.id())])

    def options(self, depth):
        options = {"listeners": [(event, "listener") for event in ("start", "end") if self.maybe(0.15)]}
        if self.maybe():
            until = "=loopCounter = 2" if self.maybe() else None
            options["loop"] = b.multi_instance(
                f"={[0] * self.rng.randint(0, 3)}", sequential=self.maybe(0.5), until=until
            )
        if depth and self.maybe():
            options["boundaries"] = [b.boundary(self.id(), self.trigger(), *self.row(0), interrupting=self.maybe(0.5))]
        elif self.maybe():
            options["undo"] = b.service_task(self.id())
        return options

    def scope(self, depth):
        row = self.row(depth, may_end=True)
        if self.maybe(0.4):
            start = b.start_event(self.id(), self.trigger(), interrupting=self.maybe(0.5))
            row.append(b.event_sub_process(self.id(), start, *self.row(0, may_end=True)))
        return row

    def branches(self, depth):
        """An interrupting boundary event leaves its branch, so a sub-process keeps that from starving a join."""
        return [b.sub_process(self.id(), *self.row(depth)) for _ in range(self.rng.randint(2, 3))]

    def element(self, depth):
        id, inner = self.id(), depth - 1
        task_listeners = [(event, "listener") for event in ("creating", "completing", "canceling") if self.maybe(0.4)]
        makers = [
            lambda: b.service_task(id, **self.options(depth)),
            lambda: b.user_task(id, task_listeners=task_listeners, **self.options(depth)),
            lambda: b.catch_event(id, self.trigger()),
            lambda: b.throw_event(id, self.rng.choice([b.compensation(), b.escalation("S")])),
        ]
        if depth:
            makers += [
                lambda: b.sub_process(id, *self.scope(inner), **self.options(depth)),
                lambda: b.parallel(id, *self.branches(inner)),
                # Each branch is a sub-process, because the join waits for ever for a token that takes another way.
                lambda: b.inclusive(
                    id,
                    b.when("=true", b.sub_process(self.id(), *self.row(inner))),
                    b.when(f"={self.maybe(0.5)}".lower(), b.sub_process(self.id(), *self.row(inner))),
                ),
                lambda: b.event_gateway(id, *(b.catch_event(self.id(), self.trigger()) for _ in range(2))),
                lambda: b.call_activity(id, "child", **self.options(depth)),
                lambda: b.ad_hoc(id, b.service_task(f"{id}a"), b.user_task(f"{id}b"), active=f'=["{id}a", "{id}b"]'),
            ]
        return self.rng.choice(makers)()

    def files(self):
        catches = [b.boundary("error", b.error()), b.boundary("up", b.escalation(), interrupting=self.maybe(0.5))]
        main = b.process(
            "p", b.sub_process("all", *self.scope(3), boundaries=catches), listeners=[("cancel", "listener")]
        )
        return [("p.bpmn", main.encode()), ("child.bpmn", b.process("child", *self.scope(0)).encode())]


def possible_moves(engine, rng, calm):
    for job in engine.jobs.values():
        if job.state is JobState.ACTIVATABLE:
            yield lambda job=job: engine.complete_job(job.key)
            if not calm and job.kind == "BPMN_ELEMENT" and rng.random() < 0.1:
                yield lambda job=job: engine.throw_error(job.key, "E")
    for task in engine.user_tasks.values():
        if task.state == "CREATED":
            yield lambda task=task: engine.complete_user_task(task.key)
    for token in engine.runtime.tokens.values():
        for found in token.subscriptions:
            optional = found.element.kind in ("BOUNDARY_EVENT", "START_EVENT")
            if found.open and not (calm and optional):
                yield {
                    "message": lambda found=found: engine.publish_message(found.name, "k"),
                    "signal": lambda found=found: engine.broadcast_signal(found.name),
                    "timer": lambda: engine.advance(HOUR),
                }[found.element.event.kind]


@pytest.mark.parametrize("seed", range(200))
def test_instance_ends_and_leaves_nothing_behind(seed):
    rng, engine = random.Random(seed), Engine()
    engine.deploy(Models(rng).files())
    instance, expected = engine.create_instance("p"), "COMPLETED"
    cancel_at = rng.randrange(30)
    for move in range(5_000):
        if instance.state != "ACTIVE":
            break
        if move == cancel_at:
            engine.cancel_instance(instance.key)
            expected = "TERMINATED"
        else:
            moves = list(possible_moves(engine, rng, calm=move > 40))
            assert moves, f"stuck at {instance.active_elements} with {instance.incidents}"
            rng.choice(moves)()
    assert instance.state == expected
    assert not engine.incidents
    assert engine.next_due() is None
    assert all(record.ended is not None for record in (*engine.jobs.values(), *engine.user_tasks.values()))
    for each in engine.instances.values():
        started = Counter(entry.element_id for entry in each.history if entry.event == "activated")
        assert started == Counter(
            entry.element_id for entry in each.history if entry.event in ("completed", "terminated")
        )
        assert not any(subscription.open for subscription in each.message_subscriptions)
