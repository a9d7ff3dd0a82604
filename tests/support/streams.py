"""The embedded engine's gRPC server, behind a relay that can cut and stall connections.

async with serving_grpc(gateway) as relay:
    zeebe = Zeebe(grpc_address=relay.address, streaming=True, ...)
    relay.stall()
"""

import asyncio
from contextlib import asynccontextmanager, suppress

from fastapi_zeebe._embedded.grpc import GrpcServer
from tests.client.sites import listening


class Relay:
    """For `listening`: it passes connections on to a port of this machine. While it is `down`, it resets them."""

    def __init__(self, port):
        self.address, self.down = None, False
        self._port = port
        self._connections = set()
        self._flowing = asyncio.Event()
        self._flowing.set()

    def stall(self):
        """Hold back what the engine sends."""
        self._flowing.clear()

    def resume(self):
        self._flowing.set()

    def cut(self):
        for connection in self._connections:
            connection.abort()

    async def __call__(self, reader, writer):
        if self.down:
            return
        from_engine, to_engine = await asyncio.open_connection("127.0.0.1", self._port)
        ends = {writer.transport, to_engine.transport}
        self._connections |= ends
        try:
            await asyncio.gather(self._copy(reader, to_engine), self._copy(from_engine, writer, self._flowing))
        finally:
            self._connections -= ends

    async def _copy(self, reader, writer, flowing=None):
        try:
            with suppress(OSError):
                while data := await reader.read(2**16):
                    if flowing:
                        await flowing.wait()
                    writer.write(data)
        finally:
            writer.close()


@asynccontextmanager
async def relaying(port):
    relay = Relay(port)
    async with listening(relay) as own_port:
        relay.address = f"127.0.0.1:{own_port}"
        yield relay


@asynccontextmanager
async def serving_grpc(gateway):
    server = GrpcServer(gateway)
    try:
        async with relaying(await server.start("127.0.0.1", 0)) as relay:
            yield relay
    finally:
        await server.stop()
