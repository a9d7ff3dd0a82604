import pytest

from tests.sql.shop import Shop
from tests.support.postgres import running_postgres


@pytest.fixture(scope="session")
def postgres():
    with running_postgres() as server:
        yield server


@pytest.fixture
async def open_shop(request, tmp_path):
    """Makes replicas, which share one database of each kind."""
    shops, urls = [], {"sqlite": f"sqlite:///{tmp_path / 'shop.db'}"}

    def make(variant="sqlite async", **options):
        database, flavour = variant.split()
        if database not in urls:
            urls[database] = request.getfixturevalue("postgres").create_database()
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
