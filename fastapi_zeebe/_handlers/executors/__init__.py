"""Where a handler's function runs: on the event loop, or in a thread."""
