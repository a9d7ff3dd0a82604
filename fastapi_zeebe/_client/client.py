"""The client that apps call."""

from contextlib import ExitStack
from typing import Self, Unpack

from fastapi_zeebe._client.api import Calls
from fastapi_zeebe._client.blocking import BlockingClient
from fastapi_zeebe._client.connection import Connection, Link
from fastapi_zeebe._model.errors import ConfigurationError
from fastapi_zeebe._model.runtime import current_runtime
from fastapi_zeebe._settings.keywords import ZeebeKeywords
from fastapi_zeebe._settings.settings import ZeebeSettings


class ZeebeClient(Calls):
    """The client of the engine. It starts processes, sends messages, and reads and changes what runs.

    In an app, get it from `Depends(get_client)`. In a script, `async with ZeebeClient(**settings) as client`.

    `variables` are a mapping, a model or a dataclass. A call raises `EngineUnavailable` if it was certainly not
    applied, `OutcomeUnknown` if it may have been, and `EngineRejected` if the engine refused it.

    ```python
    from fastapi_zeebe import ZeebeClient

    with ZeebeClient(rest_address="embedded") as client:
        message = client.sync.publish_message("payment-received", "A1", {"paid": True})
        assert not message.duplicate
    ```

    When a call's outcome is unknown, it is repeated only if that is safe:

    | Repeated | Calls |
    |---|---|
    | yes | reads and searches, `deploy`, `delete_resource`, `cancel_process` and `evaluate_decision` |
    | yes | `complete_job`, `throw_error`, `update_job` and `delete_document` |
    | if `time_to_live` is at least twice `request_timeout` | `publish_message` |
    | no | all others, such as `start_process`, `correlate_message`, `fail_job` and `upload_document` |
    """

    def __init__(self, **settings: Unpack[ZeebeKeywords]) -> None:
        self._settings = settings
        self._link = Link("use `async with ZeebeClient() as client`, or a plain `with` for `client.sync`")
        self._tenant = settings.get("tenant_id")
        self._blocking_exit = ExitStack()

    @classmethod
    def _on(cls, link: Link) -> Self:
        """A client whose connection someone else opens and closes."""
        client = cls()
        client._link = link
        return client

    async def __aenter__(self) -> Self:
        if self._link.connection is not None:
            raise ConfigurationError("the client is open already: use it without `async with`")
        runtime = current_runtime.get()
        settings = ZeebeSettings.load({**self._settings, **runtime.settings})
        self._link.connection = Connection(settings, runtime.transport, runtime.loop)
        return self

    async def __aexit__(self, *_: object) -> None:
        connection, self._link.connection = self._link.get(), None
        await connection.backend.aclose()

    def __enter__(self) -> Self:
        """Open the client in a script that has no event loop. Make its calls through `client.sync`."""
        from anyio.from_thread import start_blocking_portal

        with ExitStack() as stack:
            stack.enter_context(stack.enter_context(start_blocking_portal()).wrap_async_context_manager(self))
            self._blocking_exit = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._blocking_exit.close()

    @property
    def sync(self) -> BlockingClient:
        """The same calls, blocking, for `def` routes and handlers."""
        return BlockingClient(self)
