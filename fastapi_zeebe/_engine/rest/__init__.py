"""Camunda's REST API v2, in front of an `Engine`."""
