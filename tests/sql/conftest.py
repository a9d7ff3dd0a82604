import pytest
from sqlalchemy import NullPool, create_engine

from tests.sql.shop import Shop
from tests.support.postgres import running_postgres


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def _one_database(postgres):
    return postgres.create_database()


@pytest.fixture
def postgres_url(_one_database):
    """Of an empty database. Emptying one is far quicker than making one, and than deleting it."""
    with create_engine(_one_database, poolclass=NullPool).begin() as connection:
        connection.exec_driver_sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
    return _one_database


@pytest.fixture
async def open_shop(request, tmp_path):
    """Makes replicas, which share one database of each kind."""
    shops, urls = [], {"sqlite": f"sqlite:///{tmp_path / 'shop.db'}"}

    def make(variant="sqlite async", **options):
        database, flavour = variant.split()
        if database not in urls:
            urls[database] = request.getfixturevalue("postgres_url")
        shops.append(Shop(options.pop("url", urls[database]), flavour, **options))
        return shops[-1]

    yield make
    for shop in shops:
        await shop.aclose()


@pytest.fixture(params=["sqlite async", "sqlite sync", "postgres async", "postgres sync"])
def variant(request):
    return request.param


@pytest.fixture(params=["sqlite async", "postgres async"])
def database(request):
    """For what does not depend on the kind of session."""
    return request.param
