"""Connections to Redis."""

from typing import Any

from redis.asyncio import BlockingConnectionPool, Connection, SSLConnection
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.resolver import Resolver

_TIMEOUT = 2
_resolver = Resolver()


class _ResolvingConnection(Connection):
    """asyncio would look the host up in the loop's default executor, which the app's handlers can fill."""

    async def _connect(self) -> None:
        *others, last = await _resolver.addresses(self.host)
        for self._address in others:
            try:
                return await super()._connect()  # type: ignore[no-untyped-call, no-any-return]
            except OSError:
                continue
        self._address = last
        return await super()._connect()  # type: ignore[no-untyped-call, no-any-return]

    def _connection_arguments(self) -> dict[str, Any]:
        arguments = {**super()._connection_arguments(), "host": self._address}
        return arguments | {"server_hostname": self.host} if "ssl" in arguments else arguments


class _ResolvingTlsConnection(_ResolvingConnection, SSLConnection):
    """The same for `rediss://`."""


def open_pool(url: str) -> BlockingConnectionPool:
    """Raises `ConfigurationError` for a URL that is not one of Redis."""
    try:
        pool = BlockingConnectionPool.from_url(
            url,
            max_connections=16,
            timeout=_TIMEOUT,
            socket_timeout=_TIMEOUT,
            socket_connect_timeout=_TIMEOUT,
            retry=Retry(NoBackoff(), 0),  # An outage must be seen, since the locks may have gone with it.
        )
    except ValueError:
        raise ConfigurationError("setting redis_url must be a redis://, rediss:// or unix:// URL") from None
    pool.connection_kwargs["decode_responses"] = False  # The app's own client may share the URL.
    resolving: dict[type, Any] = {Connection: _ResolvingConnection, SSLConnection: _ResolvingTlsConnection}
    pool.connection_class = resolving.get(pool.connection_class, pool.connection_class)
    return pool
