"""The cursors that `Search.page` hands out. They pass through browsers, so one that comes back may hold anything."""

import base64
import zlib

from fastapi_zeebe._client.commands import Position, Query
from fastapi_zeebe._model.errors import InvalidCursor

_MAX_LENGTH = 8192
_MAX_OFFSET = 2**30


def write_cursor(position: Position, query: Query) -> str:
    text = f"{position.offset}:{position.token}"
    return base64.urlsafe_b64encode(f"{_checksum(text, query)}:{text}".encode()).decode().rstrip("=")


def read_cursor(cursor: str, query: Query) -> Position:
    """Raises `InvalidCursor` for one that is damaged, or was made for another kind of row or another order."""
    try:
        checksum, offset, token = base64.urlsafe_b64decode(cursor[:_MAX_LENGTH] + "==").decode().split(":", 2)
        if checksum == _checksum(f"{offset}:{token}", query) and 0 <= int(offset) < _MAX_OFFSET:
            return Position(int(offset), token)
    except ValueError:
        pass
    raise InvalidCursor


def _checksum(text: str, query: Query) -> str:
    """Not a signature: a forged cursor only moves within the rows that the search's own filters allow."""
    return f"{zlib.crc32(f'{query.kind} {query.sort} {text}'.encode()):x}"
