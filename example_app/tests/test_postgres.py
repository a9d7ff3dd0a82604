"""The same service on PostgreSQL."""

from example_app.main import app
from fastapi_zeebe.testing import Harness
from tests.support.postgres import running_postgres


def test_orders_outlast_a_restart(monkeypatch):
    with running_postgres() as server:
        monkeypatch.setenv("SHOP_DATABASE_URL", server.create_database().replace("psycopg", "asyncpg"))
        with Harness(app) as h:
            order_id = h.http.post("/orders", json={"sku": "teapot", "quantity": 2}).json()["id"]
            h.redeliver("reserve-stock")
            h.http.post(f"/payments/{order_id}")
        with Harness(app) as h:
            assert h.http.get(f"/orders/{order_id}").json()["status"] == "shipped"
            for _ in range(2):
                h.http.post("/orders", json={"sku": "teapot"})
            assert ["reject-order" in each.passed for each in h.instances("order")] == [False, True]
