"""Two apps for timing start-up, which differ only in having a worker."""

from fastapi import FastAPI


def fastapi_alone():
    app = FastAPI()

    @app.get("/orders/{order_id}")
    async def read_order(order_id: str):
        return {"orderId": order_id}

    return app


def with_worker():
    from fastapi_zeebe import Zeebe

    app, zeebe = fastapi_alone(), Zeebe()
    app.include_router(zeebe.router)

    @zeebe.job("price-order")
    async def price(order_id: str, amount: float, quantity: int):
        return {"total": amount * quantity}

    return app
