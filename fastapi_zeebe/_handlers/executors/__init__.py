"""Where a handler's function runs."""
