"""Seeded random models, driven in a random order. Each is sound, so it must end, and leave nothing behind."""

from itertools import count
from random import Random

import pytest

from tests.support import bpmn as b

SIGNALS = ["s0", "s1", "s2"]


class Models:
    def __init__(self, random):
        self.random, self.numbers, self.children = random, count(), []

    def id(self):
        return f"n{next(self.numbers)}"

    def maybe(self, chance):
        return self.random.random() < chance

    def row(self, depth):
        return [self.step(depth) for _ in range(self.random.randint(1, 2))]

    def step(self, depth):
        kinds = [self.job, self.job, self.user_task, self.script, self.throw]
        if depth:
            kinds += [self.gateway, self.gateway, self.sub_process, self.sub_process, self.call, self.ad_hoc]
        return self.random.choice(kinds)(depth - 1)

    def trigger(self, scope):
        if self.maybe(0.3):
            return b.escalation() if scope and self.maybe(0.5) else b.error()
        return b.signal(self.random.choice(SIGNALS))

    def extras(self, scope=False):
        options = {}
        if self.maybe(0.2):
            until = self.random.choice([None, "=true"])
            options["loop"] = b.multi_instance("=[1, 2]", sequential=self.maybe(0.5), until=until)
        if self.maybe(0.2):
            options["listeners"] = [(self.random.choice(["start", "end"]), "work")]
        if self.maybe(0.3):
            trigger = self.trigger(scope)
            interrupting = trigger.kind == "error" or self.maybe(0.5)
            after = b.service_task(self.id(), "work")
            options["boundaries"] = [b.boundary(self.id(), trigger, after, interrupting=interrupting)]
        if self.maybe(0.2):
            options["undo"] = b.service_task(self.id(), "work")
        return options

    def job(self, depth):
        return b.service_task(self.id(), "work", **self.extras())

    def user_task(self, depth):
        listeners = [(event, "work") for event in ("creating", "canceling") if self.maybe(0.4)]
        return b.user_task(self.id(), task_listeners=listeners, **self.extras())

    def script(self, depth):
        return b.script_task(self.id(), "=1", **self.extras())

    def throw(self, depth):
        return b.throw_event(self.id(), self.random.choice([b.compensation(), b.escalation("E")]))

    def gateway(self, depth):
        # Not parallel: an interrupting boundary event ends its path, which a parallel join would wait for for ever.
        kind = self.random.choice([b.exclusive, b.inclusive, b.inclusive])
        branches = [b.when(f"={str(self.maybe(0.8)).lower()}", *self.row(depth)) for _ in range(2)]
        return kind(self.id(), *branches, b.otherwise(b.task(self.id())))

    def body(self, depth):
        row = self.row(depth)
        if self.maybe(0.3):
            row.append(b.end_event(self.id(), self.random.choice([b.terminate(), b.escalation("E"), b.error("X")])))
        if self.maybe(0.3):
            trigger = self.trigger(scope=True)
            start = b.start_event(self.id(), trigger, interrupting=trigger.kind == "error" or self.maybe(0.5))
            handler = self.random.choice(
                [b.service_task(self.id(), "work"), b.throw_event(self.id(), b.compensation())]
            )
            row.append(b.event_sub_process(self.id(), start, handler))
        return row

    def sub_process(self, depth):
        return b.sub_process(self.id(), *self.body(depth), **self.extras(scope=True))

    def call(self, depth):
        child = self.id()
        self.children.append(b.process_element(child, *self.body(depth)))
        return b.call_activity(self.id(), child, **self.extras(scope=True))

    def ad_hoc(self, depth):
        tasks = [b.service_task(self.id(), "work") for _ in range(2)]
        active = f'=["{tasks[0].id}", "{tasks[1].id}"]'
        return b.ad_hoc(self.id(), *tasks, active=active, until=self.random.choice([None, "=true"]), **self.extras())

    def file(self):
        main = b.sub_process("main", *self.body(3), boundaries=[b.boundary("any-error", b.error())])
        return b.definitions(b.process_element("p", main), *self.children)


def drive(cluster, random):
    """Works, interrupts and now and then cancels, until there is nothing left to work."""
    instance, jobs = cluster.start(), []
    for step in range(2000):
        jobs += cluster.activate("work")
        tasks = [] if jobs and random.random() < 0.7 else cluster.search("user-tasks", state="CREATED")
        if not jobs and not tasks:
            return instance
        luck = random.random() if step < 30 else 1
        if luck < 0.02:
            instance.cancel(status=(204, 404, 409))
        elif luck < 0.25:
            cluster.broadcast(random.choice(SIGNALS))
        elif tasks:
            cluster.call(f"/user-tasks/{random.choice(tasks)['userTaskKey']}/completion", {}, 204)
        elif (job := jobs.pop(random.randrange(len(jobs))))["kind"] == "BPMN_ELEMENT" and luck < 0.32:
            job.throw("X", (204, 404))
        else:
            job.complete((204, 404))
    pytest.fail("the instance does not end")


@pytest.mark.parametrize("seed", range(100))
def test_sound_model_ends_and_leaves_nothing_behind(cluster, seed):
    random = Random(seed)
    cluster.deploy(Models(random).file())
    drive(cluster, random)
    assert cluster.search("incidents") == []
    assert [item["elementId"] for item in cluster.search("element-instances", state="ACTIVE")] == []
    assert cluster.search("process-instances", state="ACTIVE") == []
    assert {item["state"] for item in cluster.search("user-tasks")} <= {"COMPLETED", "CANCELED"}
    assert {item["state"] for item in cluster.search("jobs")} <= {"COMPLETED", "CANCELED", "ERROR_THROWN"}
