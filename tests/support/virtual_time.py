"""An event loop whose clock jumps to the next timer. It suits code without sockets or threads."""

import asyncio
import selectors
import time
from unittest import mock

from fastapi_zeebe._model.clock import Clock

_EPOCH = 1_800_000_000


class _Selector(selectors.SelectSelector):
    now = 1000.0

    def select(self, timeout=None):
        assert timeout is not None, "every task waits, and no timer is set"
        self.now += max(timeout, 1e-7)
        return []


def block(seconds):
    """As `time.sleep` on the event loop: time passes, and nothing else runs."""
    asyncio.get_running_loop()._selector.now += seconds


def run_in_virtual_time(main):
    """The `time` module follows the loop's clock, so the embedded engine and the client do too."""
    selector = _Selector()
    clocks = {
        "monotonic": lambda: selector.now,
        "time": lambda: _EPOCH + selector.now,
        "time_ns": lambda: _EPOCH * 10**9 + int(selector.now * 1e9),
    }
    with (
        mock.patch.multiple(time, **clocks),
        mock.patch.object(Clock, "now", staticmethod(clocks["monotonic"])),
        asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(selector)) as runner,
    ):
        return runner.run(main)
