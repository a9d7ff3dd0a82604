"""The routes that the library serves."""
