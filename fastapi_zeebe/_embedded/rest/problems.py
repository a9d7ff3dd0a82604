from http import HTTPStatus


class HttpProblem(Exception):
    """An answer in `application/problem+json` that the gateway gives itself, without a command to the engine."""

    def __init__(self, status: int, detail: str, title: str | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.title = title or HTTPStatus(status).phrase


def invalid(detail: str) -> HttpProblem:
    return HttpProblem(400, detail, "INVALID_ARGUMENT")


def unknown_property(name: str) -> HttpProblem:
    return HttpProblem(400, f"Request property [{name}] cannot be parsed")


def not_found(what: str, key: int) -> HttpProblem:
    return HttpProblem(404, f"{what} with key '{key}' not found", "NOT_FOUND")
