"""All that depends on FastAPI's inner workings."""
