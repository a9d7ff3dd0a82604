"""Where a handler's function runs: on the event loop, in a thread, or in another process."""
