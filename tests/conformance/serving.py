"""The embedded engine behind a real server, on a free loopback port."""

import socket
import threading
from contextlib import contextmanager

import uvicorn


@contextmanager
def serve_embedded(multi_tenancy=False, search_lag=0):
    from fastapi_zeebe._embedded.engine import Engine
    from fastapi_zeebe._embedded.rest import Gateway  # A run against a cluster loads nothing of ours.

    app = Gateway(Engine(multi_tenancy=multi_tenancy), version="8.10.0", search_lag=search_lag)
    # Left to choose, older releases of uvicorn make uvloop the event loop of every later test in this process.
    config = uvicorn.Config(
        app, log_config=None, access_log=False, ws="none", loop="asyncio", timeout_graceful_shutdown=1
    )
    server = uvicorn.Server(config)
    # The socket listens before the thread starts, so the first request waits in its queue.
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        address = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread.start()
        try:
            yield address
        finally:
            server.should_exit = True
            thread.join(10)
