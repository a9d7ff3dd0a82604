"""The multipart body of a deployment."""

from python_multipart import create_form_parser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import Field, File

from fastapi_zeebe._embedded.engine.limits import MAX_MESSAGE_BYTES
from fastapi_zeebe._embedded.rest.problems import HttpProblem, invalid


def read_upload(content_type: str, content: bytes) -> tuple[list[tuple[str, bytes]], str | None]:
    """The files by name, and the tenant."""
    if not content_type.lower().startswith("multipart/form-data"):
        raise HttpProblem(415, f"Content-Type '{content_type}' is not supported.")
    fields: list[Field] = []
    files: list[File] = []
    try:
        parser = create_form_parser(
            {"Content-Type": content_type.encode()},
            fields.append,
            files.append,
            {"MAX_MEMORY_FILE_SIZE": MAX_MESSAGE_BYTES},
        )
        parser.write(content)
        parser.finalize()
    except FormParserError as error:
        raise HttpProblem(400, f"Failed to parse multipart request: {error}") from None
    resources = [_read(file) for file in files if file.field_name == b"resources"]
    if not resources:
        raise invalid("Required part 'resources' is not present.")
    tenants = [_text(field.value) for field in fields if field.field_name == b"tenantId"]
    return resources, tenants[0] if tenants else None


def _text(value: bytes | None) -> str:
    return (value or b"").decode(errors="replace")


def _read(file: File) -> tuple[str, bytes]:
    file.file_object.seek(0)
    return _text(file.file_name), file.file_object.read()
