"""The tables, their migration, and set-ups that cannot work."""

import subprocess
import sys
from inspect import getsource

import pytest
from alembic import command, config
from sqlalchemy import MetaData, StaticPool, inspect
from sqlalchemy.ext.asyncio import async_sessionmaker
from sqlalchemy.orm import scoped_session, sessionmaker

from fastapi_zeebe import ConfigurationError, Zeebe
from fastapi_zeebe.sql import SqlStore
from tests.sql.shop import emit
from tests.support.gateway import serving
from tests.support.running import app_with, running

pytestmark = pytest.mark.anyio


async def assert_start_up_stops(shop, words):
    with pytest.raises(ConfigurationError, match=words):
        async with shop.harness():
            pass


async def test_missing_tables_stop_start_up(open_shop, variant):
    shop = open_shop(variant, create=False)
    await assert_start_up_stops(shop, "no zeebe_format, zeebe_inbox, zeebe_outbox: .*Alembic.*create_all")


async def test_missing_column_stops_start_up(open_shop, database):
    shop = open_shop(database)
    shop.sql("ALTER TABLE zeebe_outbox DROP COLUMN error")
    await assert_start_up_stops(shop, r"no zeebe_outbox\.error")


async def test_newer_format_stops_start_up(open_shop, database):
    shop = open_shop(database)
    async with shop.harness():
        assert shop.sql("SELECT version FROM zeebe_format") == [1]
    shop.sql("UPDATE zeebe_format SET version = 2")
    shop.sql("DROP TABLE zeebe_inbox")
    await assert_start_up_stops(shop, "format 2.*upgrade fastapi-zeebe")


@pytest.mark.parametrize("flavour", ["sync", "async"])
async def test_database_in_memory_is_refused(open_shop, flavour):
    await assert_start_up_stops(open_shop(f"sqlite {flavour}", url="sqlite://", create=False), "in a file")


async def test_one_shared_connection_is_refused(open_shop):
    await assert_start_up_stops(open_shop(engine={"poolclass": StaticPool}), "connection of its own")


async def test_blocking_factory_on_an_async_driver_is_refused(open_shop):
    shop = open_shop()
    shop.store.bind(shop.zeebe, sessionmaker(shop.engine.sync_engine))
    await assert_start_up_stops(shop, "cannot use its database.*MissingGreenlet")


async def test_database_that_does_not_exist_stops_start_up(open_shop, variant, tmp_path, request):
    is_sqlite = variant.startswith("sqlite")
    url = f"sqlite:///{tmp_path}/no/such.db" if is_sqlite else request.getfixturevalue("postgres_url") + "_misspelt"
    await assert_start_up_stops(open_shop(variant, url=url, create=False), "cannot use its database")


async def test_factory_without_an_engine_is_refused(open_shop):
    shop = open_shop()
    shop.store.bind(shop.zeebe, sessionmaker())
    await assert_start_up_stops(shop, "no engine")


@pytest.mark.parametrize(
    "factory",
    [
        lambda shop: shop.engine,
        lambda shop: shop.viewer,
        lambda shop: scoped_session(sessionmaker(shop.viewer)),
        lambda shop: sessionmaker(shop.viewer, autobegin=False),
        lambda shop: async_sessionmaker(shop.engine, autobegin=False),
    ],
)
async def test_binding_again_replaces_the_factory(open_shop, factory):
    shop = open_shop()
    shop.store.bind(shop.zeebe, factory(shop))
    async with shop.harness():
        await shop.commit(lambda outbox: emit(outbox, 1))
    assert shop.numbers == [1]


async def test_one_store_cannot_send_to_two_engines(open_shop):
    shop = open_shop(zeebe={"rest_address": "embedded"})
    async with serving() as door, running(shop.app):
        other = Zeebe(rest_address=door.address)
        shop.store.bind(other, shop.sessions)
        with pytest.raises(ConfigurationError, match="another engine"):
            async with running(app_with(other)):
                pass


async def test_services_share_a_database_by_prefix_or_schema(open_shop):
    first = open_shop("postgres async")
    first.sql("DROP SCHEMA IF EXISTS billing CASCADE; CREATE SCHEMA billing")
    others = [
        open_shop("postgres async", table_prefix="shipping_"),
        open_shop("postgres async", metadata=MetaData(schema="billing")),
    ]
    await first.commit(lambda outbox: emit(outbox, 1))
    for other in others:
        async with other.harness():
            await other.commit(lambda outbox: emit(outbox, 2))
    assert [shop.numbers for shop in (first, *others)] == [[], [2], [2]]


@pytest.mark.parametrize(
    "wrong",
    [
        {"settle": 0},
        {"lease": -1},
        {"poll_interval": "1"},
        {"inbox_retention": 0},
        {"outbox_retention": 1e18},
        {"table_prefix": "x; DROP"},
        {"event_source": ""},
        {"publisher": "kafka"},
        {"backoff": 5},
        {"session": None},
    ],
    ids=str,
)
def test_bad_argument_is_named(wrong):
    with pytest.raises(ConfigurationError, match=next(iter(wrong))):
        SqlStore(**{"session": lambda: None} | wrong)


ENV = """
from alembic import context
from fastapi_zeebe.sql import SqlStore
from tests.sql.shop import Base

store = SqlStore(session=lambda: None)
target_metadata = [Base.metadata, store.metadata]

with context.config.attributes["engine"].begin() as connection:
    context.configure(connection=connection, target_metadata=target_metadata)
    context.run_migrations()
"""


async def test_alembic_generates_a_migration_that_is_whole(open_shop, database, tmp_path):
    shop, folder = open_shop(database, create=False), tmp_path / "migrations"
    alembic = config.Config(tmp_path / "alembic.ini", attributes={"engine": shop.viewer})
    command.init(alembic, str(folder))
    (folder / "env.py").write_text(ENV)
    alembic = config.Config(attributes={"engine": shop.viewer})
    alembic.set_main_option("script_location", str(folder))
    migration = command.revision(alembic, "add the inbox and outbox", autogenerate=True)
    assert "fastapi_zeebe" not in getsource(migration.module)
    command.upgrade(alembic, "head")
    command.check(alembic)
    indexes = inspect(shop.viewer).get_indexes("zeebe_outbox")
    assert [any(name.endswith("_where") for name in each["dialect_options"]) for each in indexes] == [True] * 4
    async with shop.harness():
        await shop.commit(lambda outbox: emit(outbox, 1))
    assert shop.numbers == [1]


def test_missing_sqlalchemy_is_named_as_the_extra():
    script = "import sys; sys.modules['sqlalchemy'] = None; import fastapi_zeebe.sql"
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "install fastapi-zeebe[sql]" in ended.stderr
