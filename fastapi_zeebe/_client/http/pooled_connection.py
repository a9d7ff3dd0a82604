"""One HTTP/1.1 connection of the pool. httptools parses the answers, and calls the `on_` methods."""

import asyncio
import select
import time
import zlib
from collections.abc import Callable, Iterator
from typing import cast

import httptools

from fastapi_zeebe._client.http.bounds import IDLE_SECONDS, MAX_ANSWER_BYTES, PROGRESS_BYTES, AnswerTooLarge, pieces
from fastapi_zeebe._client.http.failures import failure
from fastapi_zeebe._client.http.sockets import discard_unsent_on_close
from fastapi_zeebe._model.protocols import Response

_MAX_HEAD_BYTES = 100 * 1024
_HEADERS_READ = frozenset({b"content-length", b"transfer-encoding", b"content-encoding", b"retry-after"})
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_NO_CONTENT = Response(204, b"")


class PooledConnection(asyncio.Protocol):
    """A connection that carries one call at a time.

    Attributes:
        deadline: When the pool is to end it: the call's timeout while one is open, and otherwise the end of its rest.
        sent_at: When its latest call began.
        is_open: Whether it can carry another call.
    """

    _transport: asyncio.Transport

    def __init__(
        self, on_open: Callable[["PooledConnection"], None], on_lost: Callable[["PooledConnection"], None]
    ) -> None:
        self._on_open = on_open
        self._on_lost = on_lost
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._answer: asyncio.Future[Response] | None = None
        self._cause: BaseException = ConnectionResetError()
        self._unsent: Iterator[bytes] | None = None
        self._writing_paused = False
        self._timeout = 0.0
        self._received = self._status = 0
        self._headers: dict[bytes, bytes] = {}
        self._body: list[bytes] = []
        self.sent_at = time.monotonic()
        self.deadline = self.sent_at + IDLE_SECONDS
        self.is_open = False

    @property
    def is_busy(self) -> bool:
        return self._answer is not None

    def request(self, head: bytes, body: bytes, now: float, timeout: float) -> asyncio.Future[Response]:
        """Send a call. The future fails with `OutcomeUnknown` unless a whole answer comes."""
        if not self.is_open:
            raise failure(self._cause, connected=False)
        self._answer = answer = self._loop.create_future()
        self.sent_at, self.deadline, self._timeout = now, now + timeout, timeout
        self._received = 0
        if len(body) <= PROGRESS_BYTES:
            self._transport.write(head + body)
        else:
            self._transport.write(head)
            self._unsent = pieces(body)
            self._write_pieces()
        return answer

    def has_unread_input(self) -> bool:
        """Whether the server has closed this idle connection, though the event loop has not seen that yet."""
        if not hasattr(select, "poll"):  # Windows.
            return False
        poller = select.poll()
        poller.register(self._transport.get_extra_info("socket").fileno(), select.POLLIN)
        return bool(poller.poll(0))

    def close(self, cause: BaseException | None = None) -> None:
        """Close at once. An open call fails with `cause`."""
        if self.is_open:
            if self.is_busy and (connected := self._transport.get_extra_info("socket")):
                discard_unsent_on_close(connected)
            self._transport.abort()  # `close` would wait for the peer's part of a TLS shutdown.
        self._end(cause)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._transport.set_write_buffer_limits(PROGRESS_BYTES)
        self.is_open = True
        self._on_open(self)

    def data_received(self, data: bytes) -> None:
        before = self._received
        self._received = received = before + len(data)
        if received // PROGRESS_BYTES != before // PROGRESS_BYTES:
            self.deadline = time.monotonic() + self._timeout
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self.close(error)
        if self._answer is not None and received > (MAX_ANSWER_BYTES if self._status else _MAX_HEAD_BYTES):
            self.close(AnswerTooLarge())

    def eof_received(self) -> None:
        self.is_open = False
        # An answer that states no length ends with its connection.
        if self._status and not self._headers.keys() & {b"content-length", b"transfer-encoding"}:
            self.on_message_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._end(exc)
        self._on_lost(self)

    def pause_writing(self) -> None:
        self._writing_paused = True

    def resume_writing(self) -> None:
        self._writing_paused = False
        # Not at once: asyncio's transports call this in the middle of their own writing.
        self._loop.call_soon(self._write_pieces)

    def on_message_begin(self) -> None:
        if self._answer is None:  # Nothing was asked, so it must not pass for the next call's answer.
            self.close()

    def on_header(self, name: bytes, value: bytes) -> None:
        if (name := name.lower()) in _HEADERS_READ:
            self._headers[name] = value

    def on_headers_complete(self) -> None:
        self._status = self._parser.get_status_code()

    def on_body(self, part: bytes) -> None:
        self._body.append(part)

    def on_message_complete(self) -> None:
        status, self._status = self._status, 0
        if (answer := self._answer) is not None and status >= 200:  # A 1xx answer is followed by the real one.
            try:
                response = _NO_CONTENT if status == 204 else self._response(status)
            except (zlib.error, AnswerTooLarge) as error:
                return self.close(error)
            self._answer = None
            self.deadline = time.monotonic() + IDLE_SECONDS
            # A server may answer before it has read the whole body, as it does to refuse a large one.
            if self._unsent is not None or not self._parser.should_keep_alive():
                self.close()
            if not answer.done():
                answer.set_result(response)
        return self._headers.clear()

    def _response(self, status: int) -> Response:
        body = b"".join(self._body)
        self._body.clear()
        if body and self._headers.get(b"content-encoding", b"").strip().lower() in (b"gzip", b"deflate"):
            body = zlib.decompressobj(_GZIP_OR_ZLIB).decompress(body, MAX_ANSWER_BYTES + 1)
        if len(body) > MAX_ANSWER_BYTES:
            raise AnswerTooLarge
        retry_after = self._headers.get(b"retry-after")
        return Response(status, body, retry_after.decode("latin-1") if retry_after else None)

    def _write_pieces(self) -> None:
        while self._unsent is not None and not self._writing_paused and not self._transport.is_closing():
            if piece := next(self._unsent, None):
                self.deadline = time.monotonic() + self._timeout
                self._transport.write(piece)
            else:
                self._unsent = None

    def _end(self, cause: BaseException | None) -> None:
        self.is_open = False
        self._cause = cause or self._cause
        answer, self._answer, self._unsent = self._answer, None, None
        self._body.clear()
        if answer is not None and not answer.done():
            answer.set_exception(failure(self._cause, connected=True))
