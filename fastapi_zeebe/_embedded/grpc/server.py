"""The gRPC server: it finds each call's function, and turns errors into Zeebe's status codes."""

import logging
from contextlib import aclosing
from functools import partial
from typing import Any

import grpc

from fastapi_zeebe._embedded.engine.errors import Rejection
from fastapi_zeebe._embedded.engine.limits import MAX_MESSAGE_BYTES
from fastapi_zeebe._embedded.grpc.calls import CALLS, Call
from fastapi_zeebe._embedded.grpc.messages import decode, encode
from fastapi_zeebe._embedded.service.errors import GatewayError
from fastapi_zeebe._embedded.service.service import Service

logger = logging.getLogger("fastapi_zeebe.engine")

# gRPC sends the message in a header, and clients refuse headers of more than 8 KB. Escaping can triple its bytes.
_LONGEST_MESSAGE = 2000
_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # Zeebe's limit on keep-alive pings.
    ("grpc.http2.min_ping_interval_without_data_ms", 30_000),
    # Otherwise a second engine on the same port would silently take some of the calls.
    ("grpc.so_reuseport", 0),
)


class GrpcServer:
    """Serves a `Service` over gRPC, without TLS or authentication. Use it on the loop that the service runs on."""

    def __init__(self, service: Service) -> None:
        self._service = service

    async def start(self, host: str, port: int) -> int:
        """Returns the port, which is a free one if 0 is given. Raises `OSError` if it cannot listen there."""
        self._server = grpc.aio.server(handlers=[_Handlers(self._service)], options=_OPTIONS)
        try:
            port = self._server.add_insecure_port(f"[{host}]:{port}" if ":" in host else f"{host}:{port}")
        except RuntimeError:
            raise OSError("the port is in use, or the host is not this machine's") from None
        self._service.start()
        await self._server.start()
        return port

    async def stop(self) -> None:
        """Close the port, and cut every open call."""
        await self._server.stop(None)


class _Handlers(grpc.GenericRpcHandler):
    def __init__(self, service: Service) -> None:
        self._service = service

    def service(self, handler_call_details: Any) -> Any:
        method = handler_call_details.method
        is_stream = method in CALLS and CALLS[method].is_stream
        handler = grpc.unary_stream_rpc_method_handler if is_stream else grpc.unary_unary_rpc_method_handler
        return handler(partial(self._answer, method))

    async def _answer(self, method: str, request: bytes, context: Any) -> bytes | None:
        try:
            if method in CALLS:
                return await self._run(CALLS[method], request, context)
            code, message = "UNIMPLEMENTED", f"The embedded engine does not implement {method}"
        except Rejection as rejection:
            code = "FAILED_PRECONDITION" if rejection.code == "INVALID_STATE" else rejection.code
            message = rejection.as_answer_to(CALLS[method].intent)
        except GatewayError as error:
            code, message = error.code, str(error)
        except Exception as error:
            logger.exception("The embedded engine failed on %s", method)
            code, message = "INTERNAL", f"The embedded engine failed with {type(error).__name__}"
        await context.abort(grpc.StatusCode[code], message.encode()[:_LONGEST_MESSAGE].decode(errors="ignore"))
        return None

    async def _run(self, call: Call, request: bytes, context: Any) -> bytes | None:
        """Returns a single answer. A stream's answers are written as they come."""
        result = call.handle(self._service, decode(call.request, request))
        if not call.is_stream:
            return encode(call.response, (await result if hasattr(result, "__await__") else result) or {})
        async with aclosing(result):
            async for answer in result:
                message = encode(call.response, answer)
                try:
                    await context.write(message)  # This waits while the caller's flow-control window is full.
                except Exception:  # The caller has gone. grpcio's class for that error is private.
                    break
        return None
