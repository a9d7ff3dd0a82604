"""Stand-ins for a gateway: a bare queue of jobs, served over REST or gRPC from a process of its own."""
