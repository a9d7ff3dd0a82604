"""One queue as REST on its first port, and as gRPC on its second. It runs in pyzeebe's environment."""

import json
import sys

import uvloop

from benchmarks.standin import over_grpc, rest
from benchmarks.standin.jobs import serve

if __name__ == "__main__":
    uvloop.run(serve(rest.Connection, over_grpc.Connection, **json.loads(sys.argv[1])))
