"""Each path of the order process, from the outside."""

from datetime import timedelta

from example_app.main import app
from example_app.partners import Carrier, PaymentProvider, get_carrier, get_payment_provider


def place(h, sku="kettle", quantity=1):
    """Gives the order's id and its instance."""
    response = h.http.post("/orders", json={"sku": sku, "quantity": quantity})
    assert response.status_code == 202
    [instance] = h.instances("order", business_id=response.json()["id"])
    return response.json()["id"], instance


def status(h, order_id):
    return h.http.get(f"/orders/{order_id}").json()["status"]


def test_a_paid_order_is_shipped(h):
    order_id, instance = place(h, quantity=2)
    instance.assert_waiting_at("await-payment").assert_variables(amount=79.8)
    assert status(h, order_id) == "awaiting_payment"

    assert h.http.post(f"/payments/{order_id}").status_code == 204

    instance.assert_completed().assert_passed("ship-order")
    order = h.http.get(f"/orders/{order_id}").json()
    assert (order["status"], order["amount"]) == ("shipped", "79.80")
    assert order["tracking_number"] == instance.variables["trackingNumber"]


def test_an_order_beyond_the_stock_is_rejected(h):
    order_id, instance = place(h, "teapot", 4)
    instance.assert_completed().assert_passed("out-of-stock").assert_not_passed("request-payment")
    assert status(h, order_id) == "rejected"


def test_an_unpaid_order_is_cancelled_and_its_goods_go_back(h):
    order_id, instance = place(h, "teapot", 3)
    h.advance(timedelta(days=1))
    assert status(h, place(h, "teapot")[0]) == "rejected"

    h.advance(timedelta(days=1))

    instance.assert_completed().assert_passed("cancel-order")
    assert status(h, order_id) == "cancelled"
    assert status(h, place(h, "teapot", 3)[0]) == "awaiting_payment"


def test_a_second_delivery_takes_no_more_stock(h):
    place(h, "teapot", 2)
    assert h.redeliver("reserve-stock").completed
    assert [status(h, place(h, "teapot")[0]) for _ in range(2)] == ["awaiting_payment", "rejected"]


def test_a_carrier_that_is_down_is_asked_again_with_the_same_key(h):
    keys = []

    class FlakyCarrier(Carrier):
        async def book(self, order_id, *, idempotency_key):
            keys.append(idempotency_key)
            if len(keys) == 1:
                raise ConnectionError
            return "TRK-1"

    app.dependency_overrides[get_carrier] = lambda: FlakyCarrier(0)
    order_id, instance = place(h)
    h.http.post(f"/payments/{order_id}")
    instance.assert_waiting_at("ship-order")

    h.advance(timedelta(minutes=1))

    instance.assert_completed()
    assert keys == [keys[0]] * 2


def test_a_false_claim_of_payment_ships_nothing(h):
    class Unpaid(PaymentProvider):
        async def is_paid(self, order_id):
            return False

    app.dependency_overrides[get_payment_provider] = Unpaid
    order_id, instance = place(h)
    assert h.http.post(f"/payments/{order_id}").status_code == 409
    instance.assert_waiting_at("await-payment")


def test_a_refused_order_starts_no_process(h):
    for order in ({"sku": "anvil"}, {"sku": "kettle", "quantity": 0}):
        assert h.http.post("/orders", json=order).status_code == 422
    assert h.instances("order") == []


def test_a_job_for_an_unknown_order_is_an_incident(h):
    assert h.run_job("reject-order", {"orderId": "nobody's"}).status == "incident"
    assert h.http.get("/orders/nobody's").status_code == 404


def test_a_parcel_that_is_being_booked_survives_a_shutdown(h):
    h.hold("ship-order")
    order_id, instance = place(h)
    h.http.post(f"/payments/{order_id}")

    h.begin_shutdown()
    assert h.http.get("/health/ready").status_code == 503
    h.release("ship-order")

    instance.assert_completed()
    assert status(h, order_id) == "shipped"
