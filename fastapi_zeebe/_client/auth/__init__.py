"""Credentials for calls to the engine."""
