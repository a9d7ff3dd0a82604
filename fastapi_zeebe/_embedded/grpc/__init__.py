"""Camunda's gRPC API, in front of a `Service`: the calls that workers need. It needs the `grpc` extra."""

from fastapi_zeebe._embedded.grpc.server import GrpcServer

__all__ = ["GrpcServer"]
