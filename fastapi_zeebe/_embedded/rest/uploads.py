"""Multipart bodies, which carry deployments and documents."""

from collections.abc import AsyncIterable
from io import BytesIO
from typing import NamedTuple

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header

from fastapi_zeebe._embedded.rest.problems import HttpProblem, unsupported_media_type

_MAX_PARTS = 50  # Tomcat's `max-part-count`, as Camunda sets it.


class Part(NamedTuple):
    name: str
    file_name: str | None
    content_type: str | None
    content: bytes


class _PartCollector:
    """A multipart parser that keeps each part in memory. The library's form parser drops a part's content type."""

    def __init__(self, boundary: bytes) -> None:
        self.parts: list[Part] = []
        self.ended = False
        self._headers: dict[bytes, bytes] = {}
        self._header_name, self._header_value, self._content = bytearray(), bytearray(), BytesIO()
        self.parser = MultipartParser(
            boundary,
            {
                "on_header_field": lambda data, start, end: self._header_name.extend(data[start:end]),
                "on_header_value": lambda data, start, end: self._header_value.extend(data[start:end]),
                "on_header_end": self._end_header,
                "on_part_data": self._add_content,
                "on_part_end": self._end_part,
                "on_end": self._end,
            },
        )

    def _end_header(self) -> None:
        self._headers[bytes(self._header_name.lower())] = bytes(self._header_value)
        self._header_name.clear()
        self._header_value.clear()

    def _add_content(self, data: bytes, start: int, end: int) -> None:
        self._content.write(memoryview(data)[start:end])

    def _end_part(self) -> None:
        _, options = parse_options_header(self._headers.get(b"content-disposition"))
        name, file_name = _text(options.get(b"name")) or "", _text(options.get(b"filename"))
        self.parts.append(Part(name, file_name, _text(self._headers.get(b"content-type")), self._content.getvalue()))
        self._headers, self._content = {}, BytesIO()

    def _end(self) -> None:
        self.ended = True


def _text(value: bytes | None) -> str | None:
    return None if value is None else value.decode(errors="replace")


async def read_parts(content_type: str, body: AsyncIterable[bytes], limit: int, too_large: HttpProblem) -> list[Part]:
    """Parse a body as it arrives. Raises `too_large` as soon as more than `limit` bytes have come."""
    media_type, options = parse_options_header(content_type)
    if media_type.lower() != b"multipart/form-data":
        raise unsupported_media_type(content_type)
    if not options.get(b"boundary"):
        raise _malformed("it has no boundary")
    size = 0
    try:
        collector = _PartCollector(options[b"boundary"])
        async for chunk in body:
            size += len(chunk)
            if size > limit:
                raise too_large
            collector.parser.write(chunk)
            if len(collector.parts) > _MAX_PARTS:
                raise HttpProblem(
                    500, "Request processing failed: Failed to parse multipart servlet request", "Filter issue"
                )
    except FormParserError as error:
        raise _malformed(str(error)) from None
    if not collector.ended:
        raise _malformed("it ends before its last boundary")
    return collector.parts


def _malformed(reason: str) -> HttpProblem:
    return HttpProblem(400, f"Failed to parse multipart request: {reason}")
