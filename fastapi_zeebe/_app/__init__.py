"""The FastAPI extension: its lifespan, signals, probes and admin routes."""
