"""The fast transport, on pyreqwest."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from functools import lru_cache

from pyreqwest.client import Client, ClientBuilder, SyncClientBuilder
from pyreqwest.exceptions import BuilderError, DetailedPyreqwestError
from pyreqwest.proxy import ProxyBuilder
from pyreqwest.runtime import runtime_worker_threads

from fastapi_zeebe._client.http.failures import failure
from fastapi_zeebe._client.http.proxies import origin_of, proxy_for
from fastapi_zeebe._client.http.tls import Certificates
from fastapi_zeebe._client.http.transports import KEEP_ALIVE, connect_timeout
from fastapi_zeebe._model.errors import ConfigurationError, EngineUnavailable, ZeebeError
from fastapi_zeebe._model.protocols import Response
from fastapi_zeebe._settings.settings import ZeebeSettings

_NO_CONTENT = Response(204, b"")


class FastTransport:
    """Its native thread starts with the first one made, which is in the lifespan, and so after a server's fork."""

    def __init__(self, settings: ZeebeSettings) -> None:
        self._certificates = Certificates(settings)
        if self._certificates.key_is_encrypted:
            raise ConfigurationError(
                "transport='fast' cannot use an encrypted mtls_key: decrypt it (openssl pkey -in KEY -out PLAIN), "
                "or use transport='httpx'"
            )
        self._connect_timeout = connect_timeout(settings.request_timeout)
        self._clients: dict[str, Client] = {}
        self._closed = self._second_runtime = False
        self._engine = self._client_for(settings.rest_address)
        self._engine_prefix = origin_of(settings.rest_address) + "/"

    async def send(self, method: str, url: str, headers: Mapping[str, str], body: bytes, timeout: float) -> Response:
        if self._closed:
            raise EngineUnavailable("the client is closed")
        client = self._engine if url.startswith(self._engine_prefix) else self._client_for(url)
        try:
            request = client.request(method, url).headers(headers).timeout(_duration(timeout)).body_bytes(body).build()
            response = await request.send()
            if (status := response.status) == 204:
                return _NO_CONTENT
            content = (await response.bytes()).to_bytes()
        except DetailedPyreqwestError as error:
            raise _translate(error) from None
        return Response(status, content, response.get_header("retry-after") if status > 400 else None)

    async def aclose(self) -> None:
        self._closed = True
        for client in self._clients.values():
            await client.close()
        self._let_native_thread_finish()

    def _client_for(self, url: str) -> Client:
        if (origin := origin_of(url)) not in self._clients:
            self._clients[origin] = self._open(origin)
        return self._clients[origin]

    def _open(self, origin: str) -> Client:
        builder = self._builder(proxy_for(origin))
        try:
            return builder.runtime_multithreaded(self._second_runtime).build()
        except RuntimeError:
            if self._second_runtime:
                raise ConfigurationError(
                    "pyreqwest was in use before this process was forked: use transport='httpx'"
                ) from None
        except ValueError:
            raise ConfigurationError(
                "transport='fast' cannot use this ca_path, mtls_cert or mtls_key, or finds no trusted certificates"
            ) from None
        # A forked child cannot use a runtime that its parent started, as by a deployment at import. There are two.
        self._second_runtime = True
        with suppress(RuntimeError):  # It has started already.
            runtime_worker_threads(1)
        return self._open(origin)

    def _let_native_thread_finish(self) -> None:
        """The thread wakes the loop from inside Python, and aborts the process if Python exits before it is out.

        It is out once it has dealt with a blocking call: one that is refused for its scheme, and so goes nowhere.
        """
        builder = SyncClientBuilder().runtime_multithreaded(self._second_runtime).https_only(True).no_proxy()
        with suppress(DetailedPyreqwestError), builder.build() as client:
            client.get("http://" + self._engine_prefix.partition("://")[2]).build().send()

    def _builder(self, proxy: str | None) -> ClientBuilder:
        builder = (
            ClientBuilder()
            .follow_redirects(False)
            .connect_timeout(timedelta(seconds=self._connect_timeout))
            .pool_idle_timeout(timedelta(seconds=KEEP_ALIVE))
            .no_proxy()
        )
        if proxy:
            builder = builder.proxy(ProxyBuilder.all(proxy))
        if authority := self._certificates.authority:
            builder = builder.add_root_certificate_pem(authority.encode())
        if identity := self._certificates.identity:
            builder = builder.identity_pem(identity.encode())
        return builder


@lru_cache(maxsize=64)
def _duration(seconds: float) -> timedelta:
    return timedelta(seconds=seconds)


def _translate(error: DetailedPyreqwestError) -> ZeebeError:
    # Its classes do not tell: a call that was sent and then cut is a ConnectError too. The chain of causes does.
    causes = [each["message"] for each in error.details["causes"] or ()]
    connected = "client error (Connect)" not in causes and not isinstance(error, BuilderError)
    kind = "Timeout" if isinstance(error, TimeoutError) else "ReadError" if connected else type(error).__name__
    # The first cause quotes the URL.
    return failure(kind, connected=connected, tls_reason=causes[-1] if len(causes) > 1 else "")
