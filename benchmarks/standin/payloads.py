"""The variables that jobs carry. Whatever they are, the right result is `{"total": amount * quantity}`."""

MEGABYTE = 1_000_000
ORDER = {"orderId": "A-100042", "amount": 12.5, "quantity": 3}
RESULT = {"total": 37.5}
# What every job of an instance that our client started has. Only a worker that asks for them gets them.
STARTED = {"fastapiZeebeStartId": "0f8fad5bd9cb469fa16570867728950e"}
TRACED = {"traceparent": "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"}


def basket(lines):
    return {
        "shipTo": {"fullName": "Kim Doe", "postalCode": "10115", "countryCode": "DE"},
        "lines": [{"productId": f"P-{n:06}", "unitPrice": 2.5, "itemCount": n % 9 + 1} for n in range(lines)],
    }


def variables(name):
    further = {
        "order": dict,
        "traced": lambda: TRACED,
        "3 lines": lambda: {"basket": basket(3)},
        "300 lines": lambda: {"basket": basket(300)},
        "1 MB of lines": lambda: {"basket": basket(MEGABYTE // 55)},
        "1 MB of text": lambda: {"document": "0123456789" * (MEGABYTE // 10)},
    }[name]()
    return ORDER | STARTED | further
