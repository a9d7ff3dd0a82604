"""A transport that calls the embedded engine's REST face in this process, with no socket."""

from collections.abc import Mapping
from typing import Protocol, Self

from fastapi_zeebe._model.errors import needs_extra
from fastapi_zeebe._model.protocols import Response

ADDRESS = "http://embedded"


class Gateway(Protocol):
    async def handle(
        self, method: str, target: str, content_type: str | None, body: bytes
    ) -> tuple[int, str, bytes]: ...

    def release_polls(self) -> None: ...

    def close(self) -> None: ...


class EmbeddedTransport:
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

    async def aclose(self) -> None:
        if self._owned:
            self.gateway.close()
