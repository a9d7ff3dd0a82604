"""Migration and modification on random models, and what the embedded engine refuses that a cluster may not."""

import random

import pytest

from fastapi_zeebe._embedded.engine import Engine, InvalidArgument, InvalidState
from fastapi_zeebe._embedded.engine.modification import Activation
from tests.engine.test_random_models import Models, possible_moves
from tests.support import bpmn as b


def same_ids(definition):
    return [(id, id) for id in (*definition.element_ids, *definition.flow_ids)]


def assert_nothing_is_left(engine):
    assert engine.next_due() is None
    assert not any(definition.running for definition in engine.definitions.values())
    records = (*engine.jobs.values(), *engine.user_tasks.values(), *engine.runtime.tokens.values())
    assert all(record.ended is not None for record in records)
    assert not any(found.open for instance in engine.instances.values() for found in instance.message_subscriptions)


def play(seed, *, migrating):
    """Run a random model to its end. Gives its history, and how often it was migrated on the way."""
    rng, engine, migrations = random.Random(seed), Engine(), 0
    engine.pin_clock(engine.now())
    files = Models(rng).files()
    first = engine.deploy(files).resources[0]
    second = engine.deploy((name, content + b" ") for name, content in files).resources[0]
    instance = engine.create_instance(first.key)
    for move in range(5_000):
        if instance.state != "ACTIVE":
            break
        if migrating:
            try:
                engine.migrate_instance(instance.key, (second, first)[migrations % 2].key, same_ids(first))
                migrations += 1
            except InvalidState:
                pass
        rng.choice(list(possible_moves(engine, rng, calm=move > 40)))()
    assert_nothing_is_left(engine)
    return instance.history, migrations


def test_migration_to_an_equal_model_changes_no_run():
    migrations = 0
    for seed in range(60):
        history, count = play(seed, migrating=True)
        assert history == play(seed, migrating=False)[0], seed
        migrations += count
    assert migrations > 200


@pytest.mark.parametrize("seed", range(60))
def test_modified_instance_leaves_nothing_behind(seed):
    rng, engine = random.Random(seed), Engine()
    engine.deploy(Models(rng).files())
    instance = engine.create_instance("p")
    for _ in range(10):
        if instance.state != "ACTIVE":
            break
        before = [(token, len(token.children)) for token in instance.tokens if token.ended is None]
        activate = [Activation(rng.choice(instance.definition.element_ids)) for _ in range(rng.randint(0, 2))]
        try:
            engine.modify_instance(instance.key, activate, [rng.choice(before)[0].key])
        except (InvalidArgument, InvalidState):
            assert [(token, len(token.children)) for token in instance.tokens if token.ended is None] == before
        if moves := list(possible_moves(engine, rng, calm=False)):
            rng.choice(moves)()
    if instance.state == "ACTIVE":
        engine.modify_instance(instance.key, [], [instance.key])
    assert_nothing_is_left(engine)


@pytest.mark.parametrize(
    ("source", "target"),
    [
        (b.ad_hoc("a", b.service_task("tool")), b.ad_hoc("a", b.service_task("tool"), b.task("more"))),
        (b.user_task("a", job_based=True), b.user_task("a")),
        (b.service_task("a", listeners=[("start", "one")]), b.service_task("a", listeners=[("start", "two")])),
    ],
)
def test_migration_that_is_not_implemented_is_refused_by_name(engine, run, source, target):
    instance = run(b.process("p", source))
    [definition] = engine.deploy([("new.bpmn", b.process("p", target).encode())]).resources
    with pytest.raises(InvalidState, match=r"does not implement .* 'a'"):
        engine.migrate_instance(instance.key, definition.key, [("a", "a")])


def test_migration_keeps_to_one_instance_for_each_correlation_key(engine):
    def deploy(id):
        model = b.process(id, b.start_event("start", b.message(f"start-{id}")), b.service_task("a"))
        return engine.deploy([(f"{id}.bpmn", model.encode())]).resources[0]

    _, target = deploy("p"), deploy("q")
    moved = engine.publish_message("start-p", "k").reached["p"]
    engine.migrate_instance(moved.key, target.key, [("a", "a")])
    assert not engine.publish_message("start-q", "k").reached
    second = engine.publish_message("start-p", "k").reached["p"]
    with pytest.raises(InvalidState, match="correlation key"):
        engine.migrate_instance(second.key, target.key, [("a", "a")])
