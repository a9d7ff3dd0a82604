"""Talking to an engine: the client, over a backend, over a channel, over a transport."""
