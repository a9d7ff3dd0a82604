"""Replicas of a shop that kill themselves, each life at another step: `python -m tests.sql.replica URL FOLDER FD...`.

Each listening socket gets one replica, which is forked anew when it dies, since importing takes longer than a life.
In the folder, `deaths` and `events` get a line for each, and the file `peace` ends the killing. While the file
`pull the plug` is there, the next replica that has written in a job dies as a node does: its connections stay open.
"""

import itertools
import json
import os
import random
import signal
import socket
import sys
import tempfile
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import asyncpg  # noqa: F401 - once, before the forks
import uvicorn
from fastapi import Depends, FastAPI, Response
from sqlalchemy import Column, Integer, MetaData, Table, event, insert, make_url
from sqlalchemy.exc import IntegrityError
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine
from sqlalchemy.orm import Session

from fastapi_zeebe import Backoff, Zeebe
from fastapi_zeebe._client.http.httpx import HttpxTransport
from fastapi_zeebe._client.http.pool import PoolTransport
from fastapi_zeebe.sql import SqlStore

LEASE = 4
SETTLE = 1
SEARCH_LAG = 7  # Longer than a lease and `settle` together, so that no search for a dead relay's starts can be trusted.

STEPS = [
    "route: before its commit",
    "route: rows inserted",
    "route: committed",
    "relay: rows claimed",
    "relay: claim committed",
    "relay: before a start",
    "relay: after a start",
    "relay: after a search",
    "relay: before a message",
    "relay: after a message",
    "relay: before an event",
    "relay: after an event",
    "relay: sends recorded",
    "job: marker inserted",
    "job: handler has written",
    "job: result stored",
    "job: committed",
    "job: before its report",
    "job: after its report",
]
NODE_DEATH = "node: connections left open"
STATEMENTS = {
    "INSERT INTO orders": "route: before its commit",
    "INSERT INTO zeebe_inbox": "job: marker inserted",
    "INSERT INTO reservations": "job: handler has written",
    "UPDATE zeebe_inbox": "job: result stored",
}
CALLS = {
    "process-instances": ("relay", "a start"),
    "search?truncateValues=false": ("relay", "a search"),
    "publication": ("relay", "a message"),
    "completion": ("job", "its report"),
}

metadata = MetaData()
orders = Table("orders", metadata, Column("number", Integer, primary_key=True, autoincrement=False))
reservations = Table("reservations", metadata, Column("number", Integer))  # Nothing here would refuse a second one.


def append(path, line):
    with path.open("a") as file:
        file.write(line + "\n")


def make_app(url, folder, passing):
    engine = create_async_engine(url)
    sessions = async_sessionmaker(engine)

    async def get_session():
        async with sessions() as session:
            yield session

    async def publish(cloud_event):
        passing("relay: before an event")
        append(folder / "events", f"{cloud_event.aggregate} {cloud_event.type} {cloud_event.id}")
        passing("relay: after an event")

    zeebe = Zeebe(lease=LEASE, poll_wait=1)
    store = SqlStore(
        session=get_session, publisher=publish, lease=LEASE, settle=SETTLE, backoff=Backoff(initial=1, factor=1)
    )
    store.bind(zeebe, sessions)
    Db = Annotated[AsyncSession, Depends(get_session)]

    @zeebe.job("reserve")
    @store.once()
    async def reserve(number: int, session: Db):
        await session.execute(insert(reservations).values(number=number))
        store.outbox(session).emit({}, type="2-reserved")
        store.outbox(session).emit({}, type="3-confirmed")
        return {"reserved": number}

    app = FastAPI()
    app.include_router(zeebe.router)
    app.include_router(spying(engine, passing).router)

    @app.put("/orders/{number}")
    async def place(number: int, session: Db):
        outbox = store.outbox(session)
        outbox.emit({}, type="1-placed", aggregate=number)
        outbox.start_process("order", {"number": number}, business_id=number)
        outbox.publish_message("paid", number)
        try:
            await session.execute(insert(orders).values(number=number))
        except IntegrityError:
            return Response(status_code=200)  # The answer to an earlier request died with its replica.
        if number < 0:
            return Response(status_code=422)
        await session.commit()
        return Response(status_code=201)

    return app


def spying(engine, passing):
    """Calls `passing` at each step that is inside the library."""

    @event.listens_for(engine.sync_engine, "after_cursor_execute")
    def after_statement(connection, cursor, statement, *_):
        step = next((step for start, step in STATEMENTS.items() if statement.startswith(start)), None)
        if statement.startswith("INSERT INTO zeebe_outbox") and connection.info.get("step", "").startswith("route"):
            step = "route: rows inserted"
        elif statement.startswith("UPDATE zeebe_outbox") and "sent_at=" in statement:
            step = "relay: sends recorded"
        elif statement.startswith("UPDATE zeebe_outbox") and "in_doubt_until=" in statement and "ANY" in statement:
            step = "relay: rows claimed"
        if step:
            connection.info["step"] = step
            passing(step)

    @event.listens_for(Session, "after_begin")
    def after_begin(session, transaction, connection):
        session.info["connection"] = connection.info
        connection.info.pop("step", None)

    @event.listens_for(Session, "after_commit")
    def after_commit(session):
        last = session.info["connection"].get("step")
        committed = {"route: rows inserted": "route: committed", "job: result stored": "job: committed"}
        passing("relay: claim committed" if last == "relay: rows claimed" else committed.get(last))

    def spy_on(transport_class):
        send = transport_class.send

        async def spy(self, method, url, headers, body, timeout):
            who, what = CALLS.get(url.rpartition("/")[2], ("", ""))
            passing(f"{who}: before {what}")
            if what == "a start":
                body = json.dumps(json.loads(body) | {"sent_at": time.time()}).encode()
            response = await send(self, method, url, headers, body, timeout)
            passing(f"{who}: after {what}")
            return response

        transport_class.send = spy

    spy_on(PoolTransport)
    spy_on(HttpxTransport)
    return FastAPI()


def leave_connections_open(port):
    """Fork a process that does nothing but hold our connections to this port, so that no FIN is sent when we die."""
    if os.fork() == 0:
        for descriptor in range(3, 256):
            with suppress(OSError):
                connection, is_kept = socket.socket(fileno=descriptor), False
                with suppress(OSError, IndexError):
                    is_kept = connection.getpeername()[1] == port
                connection.detach() if is_kept else connection.close()
        while True:
            time.sleep(3600)


def live(url, folder, descriptor, life):
    """Dies soon at a step that has seen no two deaths yet, or else later, at any step."""
    chance, deaths = random.Random(life), (folder / "deaths").read_text().splitlines()
    fatal = chance.choice([step for step in STEPS if deaths.count(step) < 2] or [None])
    passes, any_passes = chance.randint(1, 5), chance.randint(500, 2000)

    def passing(step):
        nonlocal passes, any_passes
        if step == "job: handler has written":
            with suppress(FileNotFoundError):
                (folder / "pull the plug").unlink()
                leave_connections_open(make_url(url).port)
                append(folder / "deaths", NODE_DEATH)
                os.kill(os.getpid(), signal.SIGKILL)
        if step in STEPS:
            passes, any_passes = passes - (step == fatal), any_passes - 1
            if min(passes, any_passes) == 0 and not (folder / "peace").exists():
                append(folder / "deaths", step)
                os.kill(os.getpid(), signal.SIGKILL)

    tempfile.tempdir = tempfile.mkdtemp(dir=folder)  # As on a new node, where no job is a suspect.
    config = uvicorn.Config(make_app(url, folder, passing), log_level="critical", ws="none")
    uvicorn.Server(config).run([socket.socket(fileno=descriptor)])


def main(url, folder, *descriptors):
    lives, replicas, dead = itertools.count(), {}, list(descriptors)
    while True:
        for descriptor in dead:
            life = next(lives)
            if (pid := os.fork()) == 0:
                try:
                    live(url, Path(folder), int(descriptor), life)
                except BaseException:
                    traceback.print_exc()
                os._exit(1)
            replicas[pid] = descriptor
        pid, status = os.wait()
        assert os.waitstatus_to_exitcode(status) == -signal.SIGKILL, "a replica has ended by itself"
        dead = [replicas.pop(pid)]


if __name__ == "__main__":
    main(*sys.argv[1:])
