"""Camunda 8's REST API v2, from 8.8 on."""
