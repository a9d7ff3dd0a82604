"""HTTP: the transports, and what a status means."""
