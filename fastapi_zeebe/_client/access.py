"""What every call to the engine passes through, whatever its protocol: admission, credentials and reachability."""

import time
from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

from fastapi_zeebe._client.admission import Admission, Lane
from fastapi_zeebe._client.auth.credentials import Auth
from fastapi_zeebe._model.errors import Backpressure, EngineRejected, EngineUnavailable, Unauthorized, ZeebeError

_T = TypeVar("_T")

_NO_CREDENTIALS: Mapping[str, str] = {}


class Access:
    """The way in to one engine. It admits each call, gives it credentials, and records whether the engine answered.

    Attributes:
        reachable: The engine itself answered the latest call, and accepted our credentials.
        answered_at: When a call last succeeded, on the monotonic clock.
    """

    def __init__(self, auth: Auth | None) -> None:
        self.auth = auth
        self.admission = Admission()
        self.reachable = False
        self.answered_at = 0.0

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
            admission.pushed_back()
            raise
        except ZeebeError as error:
            self._record_failure(error, lane)
            raise
        else:
            admission.accepted()
            self.reachable = True
            self.answered_at = time.monotonic()
            return answer
        finally:
            admission.leave(lane)

    async def aclose(self) -> None:
        if self.auth is not None:
            await self.auth.aclose()

    def _record_failure(self, error: ZeebeError, lane: Lane) -> None:
        if isinstance(error, Unauthorized):
            self.reachable = error.status == 403  # The engine knows who we are, and only denies this call.
        elif isinstance(error, EngineRejected):
            self.reachable = True
        elif isinstance(error, EngineUnavailable) or lane is not Lane.WAIT:
            # A long wait that ends without an answer proves nothing: proxies cut idle connections.
            self.reachable = False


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
