"""What the REST and gRPC faces share: real time, calls that wait, tenants, and the delivery of jobs."""
