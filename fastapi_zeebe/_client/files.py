"""Opens whatever `upload_document` is given as a file that can be read again from its start, for a retry."""

import asyncio
import io
import mimetypes
import os
import shutil
import tempfile
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from typing import IO, Any, BinaryIO, Protocol, TypeAlias

from fastapi_zeebe._client.commands import Upload
from fastapi_zeebe._client.document import UNKNOWN_TYPE, is_content_type

_SPOOLED_IN_MEMORY = 1024 * 1024


class UploadedFile(Protocol):
    """FastAPI's `UploadFile`, which the client does not import."""

    file: BinaryIO
    filename: str | None

    @property
    def content_type(self) -> str | None: ...


FileSource: TypeAlias = bytes | bytearray | memoryview | str | os.PathLike[str] | IO[bytes] | UploadedFile


@asynccontextmanager
async def open_upload(source: FileSource, name: str | None, content_type: str | None) -> AsyncIterator[Upload]:
    """A file that the caller opened stays open."""
    if content_type is not None and not is_content_type(content_type):
        raise ValueError("content_type must be a media type, such as 'image/png'")
    with ExitStack() as opened:
        file: Any = source
        if isinstance(source, bytes | bytearray | memoryview):
            file = io.BytesIO(source)
        elif isinstance(source, str | os.PathLike):
            file = opened.enter_context(await asyncio.to_thread(open, source, "rb"))
        elif hasattr(file, "file") and hasattr(file, "filename"):
            name = name or file.filename
            content_type = content_type or (file.content_type if is_content_type(file.content_type) else None)
            file = file.file
        if not hasattr(file, "read") or not isinstance(file.read(0), bytes):
            raise TypeError("a document is bytes, a path, an UploadFile, or a file that was opened in binary mode")
        if not name and isinstance(path := getattr(file, "name", None), str):
            name = os.path.basename(path)
        if not (hasattr(file, "seekable") and file.seekable()):
            pipe, file = file, opened.enter_context(tempfile.SpooledTemporaryFile(_SPOOLED_IN_MEMORY))
            await asyncio.to_thread(shutil.copyfileobj, pipe, file)
        name = name or "document"
        yield Upload(file=file, name=name, content_type=content_type or mimetypes.guess_type(name)[0] or UNKNOWN_TYPE)
