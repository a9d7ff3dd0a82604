"""A large order waits for a manager. The search lags here, as it does on a cluster."""

import pytest

from example_app.main import app
from fastapi_zeebe.testing import Harness

MANAGER = ("admin", "open sesame")


@pytest.fixture
def h(shop_environment):
    with Harness(app, search_lag=1) as harness:
        yield harness


def place_large_order(h):
    return h.http.post("/orders", json={"sku": "kettle", "quantity": 100}).json()["id"]


def first_approval(h):
    h.advance(1)
    return f"/approvals/{h.http.get('/approvals', auth=MANAGER).json()['items'][0]['key']}"


def test_a_manager_reads_the_purchase_order_and_approves(h):
    order = f"/orders/{place_large_order(h)}"
    assert h.http.put(f"{order}/purchase-order", files={"file": ("PO 17.pdf", b"%PDF")}).status_code == 204
    assert h.http.get(f"{order}/progress").json() == {
        "state": "ACTIVE",
        "waiting_at": ["approve-order"],
        "stuck": False,
    }

    approval = first_approval(h)
    assert float(h.http.get(approval, auth=MANAGER).json()["amount"]) == 3990
    assert h.http.get(f"{approval}/purchase-order", auth=MANAGER).content == b"%PDF"
    assert h.http.post(approval, json={"approved": True}, auth=MANAGER).status_code == 204
    assert h.http.post(approval, json={"approved": False}, auth=MANAGER).status_code == 404
    assert h.http.get(order).json()["status"] == "awaiting_payment"


def test_a_declined_order_gives_its_goods_back(h):
    order_id = place_large_order(h)
    h.http.post(first_approval(h), json={"approved": False}, auth=MANAGER)
    assert h.http.get(f"/orders/{order_id}").json()["status"] == "rejected"
    assert h.http.get(f"/orders/{place_large_order(h)}").json()["status"] == "reserved"


def test_the_inbox_needs_the_password(h):
    place_large_order(h)
    assert h.http.get("/approvals").status_code == 401
    assert h.http.post(first_approval(h), json={"approved": True}).status_code == 401
