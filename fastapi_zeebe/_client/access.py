"""What every call to the engine passes through, whatever its protocol: admission, credentials and reachability."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

from fastapi_zeebe._client.admission import Admission, Lane
from fastapi_zeebe._client.auth.credentials import Auth
from fastapi_zeebe._model.errors import (
    Backpressure,
    EngineRejected,
    EngineUnavailable,
    TlsRefused,
    Unauthorized,
    ZeebeError,
)

_T = TypeVar("_T")

_NO_CREDENTIALS: Mapping[str, str] = {}
_UNREACHABLE = "the engine cannot be reached"
_REFUSED_CREDENTIALS = "the credentials are refused"
_TLS = "a TLS certificate is refused"
_PROBLEMS = {
    "no_credentials": "no token or other credentials can be had",
    "no_broker": "the gateway cannot reach its broker",
    "not_the_engine": "something other than the engine answers",
}


class Access:
    """The way in to one engine. It admits each call, gives it credentials, and records whether the engine answered.

    Attributes:
        problem: Why the latest call did not reach the engine, in words that are safe to show in a probe.
    """

    def __init__(self, auth: Auth | None) -> None:
        self.auth = auth
        self.admission = Admission()
        self.problem: str | None = _UNREACHABLE

    async def attempt(self, lane: Lane, timeout: float, send: Callable[[Mapping[str, str]], Awaitable[_T]]) -> _T:
        """Wait up to `timeout` to be admitted, then await `send` with the credentials' headers.

        After a 401, `send` is awaited once more if there are new credentials.
        """
        admission = self.admission
        if not admission.try_enter(lane):
            await admission.enter(lane, timeout)
        try:
            answer = await (send(_NO_CREDENTIALS) if self.auth is None else _send_authenticated(self.auth, send))
        except Backpressure:
            admission.pushed_back(lane)
            raise
        except ZeebeError as error:
            self._record_failure(error, lane)
            raise
        else:
            admission.accepted()
            self.problem = None
            return answer
        finally:
            admission.leave(lane)

    async def aclose(self) -> None:
        if self.auth is not None:
            await self.auth.aclose()

    def _record_failure(self, error: ZeebeError, lane: Lane) -> None:
        if isinstance(error, Unauthorized) and error.status != 403:  # With a 403, the engine knows who we are.
            self.problem = _REFUSED_CREDENTIALS
        elif isinstance(error, EngineRejected):
            self.problem = None
        elif isinstance(error, EngineUnavailable):
            if error.reason != "no_search":  # Jobs and commands do not need it.
                self.problem = _TLS if isinstance(error, TlsRefused) else _PROBLEMS.get(error.reason, _UNREACHABLE)
        elif lane is not Lane.WAIT:  # A long wait that ends without an answer proves nothing: proxies cut those.
            self.problem = _UNREACHABLE


async def _send_authenticated(auth: Auth, send: Callable[[Mapping[str, str]], Awaitable[_T]]) -> _T:
    credentials = await auth.headers()
    try:
        return await send(credentials)
    except Unauthorized as error:
        if error.status != 401:
            raise
        refusal = error
    renewed = await auth.after_refusal(credentials)
    try:
        if renewed == credentials:
            raise refusal
        return await send(renewed)
    except Unauthorized as error:
        if error.status == 401:
            auth.refused_again()
        raise
