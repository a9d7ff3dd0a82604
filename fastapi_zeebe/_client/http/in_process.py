"""A transport that calls the embedded engine's REST API in this process, with no socket."""

from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from typing import Protocol, Self

from fastapi_zeebe._model.errors import needs_extra
from fastapi_zeebe._model.protocols import Response

ADDRESS = "http://embedded"

_CHUNK_SIZE = 256 * 1024


class Gateway(Protocol):
    """What this transport needs of the embedded engine's REST API."""

    async def handle(
        self, method: str, target: str, content_type: str | None, body: bytes | AsyncIterable[bytes]
    ) -> tuple[int, str, bytes]: ...

    def release_polls(self) -> None: ...

    def close(self) -> None: ...


class EmbeddedTransport:
    """The transport to an embedded engine. Closing it closes the engine too, if that is `owned`."""

    def __init__(self, gateway: Gateway, *, owned: bool = False) -> None:
        self.gateway = gateway
        self._owned = owned

    @classmethod
    def with_own_engine(cls) -> Self:
        with needs_extra("dev", "the embedded engine"):
            from fastapi_zeebe._embedded.engine import Engine
            from fastapi_zeebe._embedded.rest import Gateway

        return cls(Gateway(Engine(multi_tenancy=True)), owned=True)

    async def send(self, method: str, url: str, headers: Mapping[str, str], body: bytes, timeout: float) -> Response:
        status, _, answer = await self.gateway.handle(
            method, url.removeprefix(ADDRESS), headers.get("content-type"), body
        )
        return Response(status, answer)

    @asynccontextmanager
    async def stream(
        self, method: str, url: str, headers: Mapping[str, str], body: AsyncIterable[bytes] | None, timeout: float
    ) -> AsyncIterator[tuple[int, AsyncIterator[bytes]]]:
        target = url.removeprefix(ADDRESS)
        status, _, answer = await self.gateway.handle(method, target, headers.get("content-type"), body or b"")
        async with aclosing(_in_chunks(answer)) as chunks:
            yield status, chunks

    async def aclose(self) -> None:
        if self._owned:
            self.gateway.close()


async def _in_chunks(content: bytes) -> AsyncGenerator[bytes]:
    for start in range(0, len(content), _CHUNK_SIZE):
        yield content[start : start + _CHUNK_SIZE]
