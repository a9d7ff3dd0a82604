"""What dependencies do with sessions is covered by the marker of `once`, or is refused before anything commits."""

from collections.abc import Iterable
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from typing import Annotated
from uuid import UUID, uuid4

import pytest
from fastapi import Body, Depends
from pydantic import BaseModel, field_validator
from sqlalchemy import event, text
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import Session

from fastapi_zeebe import BpmnError
from tests.sql.shop import Note, emit

pytestmark = pytest.mark.anyio


def writing(shop, work=None, **options):
    @shop.zeebe.job("work", **options)
    @shop.store.once()
    async def handler(session: shop.Session):
        session.add(Note(text="handler"))
        return await shop.do(session, work) if work else None


def after_yield(shop, work):
    async def dependency(session: shop.Session):
        yield
        await shop.do(session, work)

    return Depends(dependency)


def note(words, then=None):
    def work(session):
        session.add(Note(text=words))
        if then:
            getattr(session, then)()

    return work


async def run_twice(shop):
    async with shop.harness() as h:
        assert (await h.run_job("work")).completed
        assert (await h.redeliver("work")).completed


async def assert_refused(shop, words):
    async with shop.harness() as h:
        outcome = await h.run_job("work")
    assert (outcome.retries, words in outcome.message) == (0, True), outcome.message
    assert (shop.notes, shop.count("zeebe_inbox")) == ([], 0)


async def test_writes_after_yield_commit_once_with_the_marker(open_shop, variant):
    shop = open_shop(variant)
    works = [note("added"), note("flushed", "flush"), note("committed", "commit")]
    works.append(lambda session: emit(shop.store.outbox(session), 1))
    writing(shop, dependencies=[after_yield(shop, work) for work in works])
    await run_twice(shop)
    assert (shop.notes, shop.numbers) == (["handler", "committed", "flushed", "added"], [1])


async def test_dependency_that_fails_as_it_closes_undoes_the_run_though_another_has_committed(open_shop, variant):
    shop = open_shop(variant)
    writing(shop, dependencies=[after_yield(shop, lambda _: 1 / 0), after_yield(shop, note("audit", "commit"))])
    async with shop.harness() as h:
        assert (await h.run_job("work")).retries == 2
    assert (shop.notes, shop.count("zeebe_inbox"), shop.connections_in_use) == ([], 0, 0)


@pytest.mark.parametrize("style", ["commit", "begin", "commit and roll back", "close"])
async def test_session_s_own_dependency_may_write_and_end_as_in_a_route(open_shop, database, style):
    shop, commits = open_shop(database), []

    async def get_session():
        async with shop.sessions.begin() if style == "begin" else shop.sessions() as session:
            event.listen(session.sync_session, "after_commit", lambda _: commits.append(shop.notes))
            yield session
            session.add(Note(text="audit"))
            if style.startswith("commit"):
                await session.commit()
            if style.endswith("roll back"):
                await session.rollback()

    shop.app.dependency_overrides[shop.get_session] = get_session
    writing(shop)
    await run_twice(shop)
    assert commits == [shop.notes] == [["handler", "audit"]]
    assert shop.connections_in_use == 0


async def test_repeat_gets_its_result_though_a_closing_dependency_clashes_with_its_own_row(open_shop, database):
    shop = open_shop(database)
    writing(
        shop, dependencies=[after_yield(shop, lambda session: (session.add(Note(id=7, text="7")), session.commit()))]
    )
    await run_twice(shop)
    assert shop.notes == ["handler", "7"]


async def test_commit_before_the_yield_is_covered_too(open_shop, variant):
    shop = open_shop(variant)

    def read(session):
        with session.begin():
            session.get(Note, 1)

    async def prepare(session: shop.Session):
        for work in read, read, note("before", "commit"):
            await shop.do(session, work)

    writing(shop, dependencies=[Depends(prepare)])
    await run_twice(shop)
    assert shop.notes == ["before", "handler"]


def in_block(open_block):
    def work(session):
        with open_block(session):
            session.add(Note(text="dependency"))

    return work


COMMITS = note("dependency", "commit")
HABITS = {
    "commit and close": [COMMITS, lambda session: session.close()],
    "commit and roll back": [COMMITS, lambda session: session.rollback()],
    "begin": [in_block(lambda session: session.begin()), in_block(lambda session: session.begin())],
    "savepoint": [in_block(lambda session: session.begin_nested())],
}


@pytest.mark.parametrize("when", ["before", "after"])
@pytest.mark.parametrize("habit", HABITS)
async def test_what_a_dependency_commits_is_written_once_whatever_it_does_next(open_shop, variant, habit, when):
    shop = open_shop(variant)

    async def dependency(session: shop.Session):
        for work in HABITS[habit] if when == "before" else []:
            await shop.do(session, work)
        yield
        for work in HABITS[habit] if when == "after" else []:
            await shop.do(session, work)

    writing(shop, dependencies=[Depends(dependency)])
    await run_twice(shop)
    assert sorted(shop.notes) == ["dependency"] * (2 if habit == "begin" else 1) + ["handler"]


async def test_async_begin_blocks_of_a_dependency_join_the_run(open_shop, database):
    shop = open_shop(database)

    async def audit(session: shop.Session):
        for words in "first", "second":
            async with session.begin():
                session.add(Note(text=words))
        yield
        async with session.begin():
            session.add(Note(text="last"))

    writing(shop, dependencies=[Depends(audit)])
    await run_twice(shop)
    assert shop.notes == ["first", "second", "handler", "last"]


async def test_rollback_that_would_undo_a_dependency_s_earlier_commit_is_refused(open_shop, database):
    shop = open_shop(database)

    async def dependency(session: shop.Session):
        for work in COMMITS, note("undone", "rollback"):
            await shop.do(session, work)

    writing(shop, dependencies=[Depends(dependency)])
    await assert_refused(shop, "ended the transaction")


async def test_dependency_may_record_a_failure_through_the_session(open_shop, variant):
    shop = open_shop(variant)

    async def record_failure(session: shop.Session):
        try:
            yield
        except ZeroDivisionError:
            await shop.do(session, note("failed", "commit"))
            raise

    writing(shop, lambda session: 1 / 0, dependencies=[Depends(record_failure)])
    async with shop.harness() as h:
        assert (await h.run_job("work")).retries == 2
    assert (shop.notes, shop.count("zeebe_inbox")) == (["failed"], 0)


async def test_rollback_of_a_write_after_the_yield_is_refused(open_shop, variant):
    shop = open_shop(variant)
    writing(shop, dependencies=[after_yield(shop, note("undone", "rollback"))])
    await assert_refused(shop, "ended the transaction")


def commit_the_connection(session):
    session.flush()
    with suppress(Exception):
        session.connection().commit()


@pytest.mark.parametrize("where", ["handler", "dependency"])
@pytest.mark.parametrize("work", [commit_the_connection, lambda session: session.execute(text("commit"))])
async def test_commit_below_the_session_is_refused(open_shop, variant, work, where):
    shop = open_shop(variant)
    writing(shop, work) if where == "handler" else writing(shop, dependencies=[after_yield(shop, work)])
    await assert_refused(shop, "commits for it")


@pytest.mark.parametrize("other", ["session", "connection"])
@pytest.mark.parametrize("when", ["in the handler", "after the yield"])
async def test_write_beside_the_session_in_a_transaction_of_a_dependency_is_refused(open_shop, other, when):
    shop = open_shop("postgres async")
    insert = text("/* audit */ WITH new AS (SELECT 'audit' AS text) INSERT INTO note (text) SELECT text FROM new")

    async def begin_another():
        async with shop.sessions.begin() if other == "session" else shop.engine.begin() as transaction:
            yield transaction
            if when == "after the yield":
                await transaction.execute(insert)

    @shop.zeebe.job("work")
    @shop.store.once()
    async def work(transaction=Depends(begin_another)):
        if when == "in the handler":
            await transaction.execute(insert)

    await assert_refused(shop, "another session")


def joined_session(shop, how):
    def get_session():
        with shop.engine.begin() if how.startswith("begin") else shop.engine.connect() as connection:
            if how not in ("owned", "owned, left open"):
                connection.execute(text("SELECT 1"))
            session = Session(connection)
            with nullcontext() if how.endswith("left open") else session:
                yield session
                session.add(Note(text="audit"))
            if how == "commit":
                connection.commit()

    shop.app.dependency_overrides[shop.get_session] = get_session
    writing(shop, lambda session: emit(shop.store.outbox(session), 1) and None)


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
@pytest.mark.parametrize("how", ["begin", "begin, left open", "commit", "owned", "owned, left open"])
async def test_session_on_the_app_s_own_connection_is_covered(open_shop, database, how):
    shop = open_shop(f"{database} sync")
    joined_session(shop, how)
    await run_twice(shop)
    assert (shop.notes, shop.count("zeebe_outbox")) == (["handler", "audit"], 1)


async def test_joined_connection_that_is_never_committed_is_refused(open_shop):
    shop = open_shop("sqlite sync")
    joined_session(shop, "never")
    await assert_refused(shop, "never committed")


async def test_joined_connection_commits_nothing_after_a_failure_that_a_dependency_swallows(open_shop):
    shop = open_shop("sqlite sync")

    def get_session():
        with shop.engine.begin() as connection, Session(connection) as session, suppress(ZeroDivisionError):
            yield session

    shop.app.dependency_overrides[shop.get_session] = get_session
    writing(shop, dependencies=[after_yield(shop, lambda session: 1 / 0)])
    async with shop.harness() as h:
        assert (await h.run_job("work")).retries == 2
    assert (shop.notes, shop.count("zeebe_inbox")) == ([], 0)


@dataclass
class Line:
    amounts: Iterable[int]
    token: UUID = field(default_factory=uuid4)


@pytest.mark.parametrize("key", ["order_id", "line", "request_id"])
async def test_inputs_may_be_iterables_and_have_random_defaults(open_shop, key):
    shop = open_shop()

    @shop.zeebe.job("work")
    @shop.store.once(key=key)
    async def work(order_id: str, line: Line, request_id: Annotated[UUID, Body(default_factory=uuid4)]):
        return {"total": sum(line.amounts)}

    async with shop.harness() as h:
        first = await h.run_job("work", {"orderId": "A", "line": {"amounts": [1, 2]}})
        assert first.variables == (await h.redeliver(first)).variables == {"total": 3}
        assert shop.count("zeebe_inbox") == 1
        other = await h.run_job("work", {"orderId": "A", "line": {"amounts": [1, 3]}})
    assert other.message.endswith("other inputs: line") if key == "order_id" else other.variables == {"total": 4}


@pytest.mark.parametrize("where", ["handler", "dependency"])
async def test_failed_flush_logs_no_value_and_keeps_its_class(open_shop, variant, where, caplog):
    shop = open_shop(variant)
    shop.sql("CREATE UNIQUE INDEX unique_text ON note (text)")
    shop.sql("INSERT INTO note (text) VALUES (:text)", text=(email := "kim@" + "example.com"))
    work = note(email)
    writing(shop, work) if where == "handler" else writing(shop, dependencies=[after_yield(shop, work)])
    async with shop.harness(error_details=True) as h:
        outcome = await h.run_job("work")
        assert (outcome.retries, "IntegrityError" in caplog.text) == (2, True)
        assert email not in caplog.text + outcome.message
        shop.zeebe.exception_handler(IntegrityError)(lambda job, error: BpmnError("TAKEN"))
        assert (await h.run_job("work")).error_code == "TAKEN"


async def test_model_as_a_dependency_that_is_invalid_is_an_incident_without_its_values(open_shop, caplog):
    class Account(BaseModel):
        iban: str

        @field_validator("iban")
        @classmethod
        def check_sum(cls, iban):
            raise ValueError(f"{iban} has a bad checksum")

    shop, iban = open_shop(), "DE00" + "SECRET"

    @shop.zeebe.job("pay")
    def pay(account: Annotated[Account, Depends()]): ...

    async with shop.harness() as h:
        outcome = await h.run_job("pay", {"iban": iban})
    assert (outcome.retries, "iban" in outcome.message) == (0, True)
    assert iban not in caplog.text + outcome.message
