"""Host name look-ups that never wait behind the app's own work."""

import asyncio
import socket
import threading
from concurrent.futures import Future
from contextlib import suppress
from ipaddress import ip_address


class Resolver:
    """Looks up host names, each on a thread of its own.

    asyncio's look-ups share the loop's default executor with `asyncio.to_thread`, so handlers can hold them up for
    longer than a lease. Here, callers that ask for one name at the same time share one look-up. Nothing is cached.
    """

    def __init__(self) -> None:
        self._lookups: dict[str, Future[list[str]]] = {}

    async def addresses(self, host: str) -> list[str]:
        """The host's IP addresses, in the system's order of preference. Raises `OSError` if it has none."""
        with suppress(ValueError):
            return [str(ip_address(host))]
        lookup = self._lookups.get(host)
        if lookup is None or lookup.done():
            lookup = Future()
            lookup.set_running_or_notify_cancel()  # So that one caller's cancellation does not reach the others.
            # A daemon, since a look-up cannot be interrupted, and must not delay the process's exit.
            threading.Thread(target=_look_up, args=(host, lookup), name="zeebe resolver", daemon=True).start()
            self._lookups[host] = lookup
        return await asyncio.wrap_future(lookup)


def _look_up(host: str, lookup: Future[list[str]]) -> None:
    try:
        found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except UnicodeError:
        lookup.set_exception(socket.gaierror(socket.EAI_NONAME, "the host name is not valid"))
    except Exception as error:
        lookup.set_exception(error)
    else:
        lookup.set_result(list(dict.fromkeys(str(address[0]) for *_, address in found)))
