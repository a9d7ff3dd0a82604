"""Refusals that exist only in REST."""

from http import HTTPStatus


class HttpProblem(Exception):
    """A refusal that is answered as `application/problem+json`. The title defaults to the status's phrase."""

    def __init__(self, status: int, detail: str, title: str | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.title = title or HTTPStatus(status).phrase


def unknown_property(name: str) -> HttpProblem:
    return HttpProblem(400, f"Request property [{name}] cannot be parsed")


def not_found(what: str, key: int) -> HttpProblem:
    return HttpProblem(404, f"{what} with key '{key}' not found", "NOT_FOUND")


def unsupported_media_type(content_type: str) -> HttpProblem:
    return HttpProblem(415, f"Content-Type '{content_type}' is not supported.")


def too_large(intent: str) -> HttpProblem:
    rejected = f"Command '{intent}' rejected with code 'EXCEEDED_BATCH_RECORD_SIZE'"
    return HttpProblem(500, f"{rejected}: the request is larger than the limit of 4 MB", "INTERNAL")
