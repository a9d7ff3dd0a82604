"""How jobs get from the engine to the worker."""
