"""Job streams, which are the only thing that the library does over gRPC. It needs the `grpc` extra."""
