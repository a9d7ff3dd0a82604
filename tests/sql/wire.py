"""A TCP proxy in front of the tests' database, whose connections can go silent as those of a dead node do."""

import socket
import threading
from contextlib import contextmanager, suppress


class Wire:
    def __init__(self, upstream_port):
        self._upstream_port = upstream_port
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=128)
        self._sockets, self._era = [], 0
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """The open connections carry nothing more, not even a FIN. New ones work."""
        self._era += 1

    def close(self):
        for end in (self._listener, *self._sockets):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
            end.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                self._sockets.append(client)
                try:
                    server = socket.create_connection(("127.0.0.1", self._upstream_port))
                except OSError:
                    client.close()
                    continue
                self._sockets.append(server)
                for source, target in (client, server), (server, client):
                    source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=(source, target, self._era), daemon=True).start()

    def _carry(self, source, target, era):
        with suppress(OSError):
            while (data := source.recv(65536)) and era == self._era:
                target.sendall(data)
        if era == self._era:
            with suppress(OSError):
                target.shutdown(socket.SHUT_RDWR)


@contextmanager
def wire_to(port):
    wire = Wire(port)
    try:
        yield wire
    finally:
        wire.close()
