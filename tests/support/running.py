"""An app in its lifespan, on the test's own event loop and the real clock."""

import asyncio
import time
from contextlib import asynccontextmanager

import httpx
from fastapi import FastAPI


def app_with(zeebe, **options):
    app = FastAPI(**options)
    app.include_router(zeebe.router)
    return app


@asynccontextmanager
async def running(app):
    """Speaks the ASGI lifespan as a server does, and gives an HTTP client for the app."""
    state, to_app, from_app = {}, asyncio.Queue(), asyncio.Queue()
    scope = {"type": "lifespan", "asgi": {"version": "3.0"}, "state": state}
    lifespan = asyncio.create_task(app(scope, to_app.get, from_app.put))

    async def step(name):
        await to_app.put({"type": f"lifespan.{name}"})
        if (await from_app.get())["type"].endswith("failed"):
            await lifespan

    async def with_state(request_scope, receive, send):
        await app({**request_scope, "state": dict(state)}, receive, send)

    await step("startup")
    try:
        async with httpx.AsyncClient(transport=httpx.ASGITransport(with_state), base_url="http://app") as http:
            yield http
    finally:
        await step("shutdown")
        await lifespan


async def until(condition, within=10):
    """For state that has no event to wait on. Gives the condition's value."""
    async with asyncio.timeout(within):
        while True:
            began = time.monotonic()
            if value := condition():
                return value
            # A costly condition, such as a query, is asked less often, so that it leaves the CPU to what it waits for.
            await asyncio.sleep(min(0.002 + 10 * (time.monotonic() - began), 0.02))
