"""What Camunda 7 means by an error. Its texts quote values and SQL, so only known parts of them are passed on."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from pydantic import ValidationError

from fastapi_zeebe._client.http.statuses import error_for, problem_of, rejection
from fastapi_zeebe._model.errors import (
    Backpressure,
    Conflict,
    EngineRejected,
    EngineUnavailable,
    NoCounterpart,
    NotFound,
    OutcomeUnknown,
    ZeebeError,
)
from fastapi_zeebe._model.protocols import Response


class Clash(EngineRejected):
    """A rollback, because another transaction changed the same rows."""


class OtherHolder(Conflict):
    """A refusal because another worker id holds the task's lock."""


_OPTIMISTIC_LOCKING, _DEADLOCK, _FOREIGN_KEY, _TOO_LONG = 1, 10000, 10001, 10002
_DATABASE = re.compile("Transaction|Persistence|SQL|Sql|Jdbc|DataAccess")
_MODEL_ERRORS = re.compile("ENGINE-(01011|09003|09005|12018|22004|23001) |The deployment contains ")

# The engine answers 400 or 500 to most of these. Each regex group captures names from a model, never a value.
_KNOWN: list[tuple[str, type[EngineRejected], str]] = [
    (r"^External Task \S+ cannot be .* It is locked by worker", OtherHolder, "another worker holds the task"),
    (r"^The lock of the External Task \S+ cannot be extended by", OtherHolder, "another worker holds the task"),
    (r"Cannot extend a lock that expired", Conflict, "the task's lock has ended"),
    (r"ENGINE-03043|^(Cannot \w+ \w+ \S+ )?\w+ with id '\S+' is suspended", Conflict, "it is suspended"),
    (r"No process definition or execution matches", NotFound, "no instance waits for the message"),
    (r"ENGINE-13031|ENGINE-13032", Conflict, "several instances wait for the message"),
    (r"Cannot find task with id|task \S+ doesn't exist: task is null", NotFound, "there is no such user task"),
    (r"^Task '\S+' is already claimed", Conflict, "the user task is already assigned"),
    (r"^No matching (process|decision) definition", NotFound, r"no such \1 is deployed for this tenant"),
    (r"(?s)^(ENGINE-23004 .*)", Conflict, r"\1"),
    (r"[Ee]lement '([\w.-]+)' does not exist in process", EngineRejected, r"the model has no element '\1'"),
    (r"ENGINE-03076", Conflict, "a process of the deployment has running instances"),
    (r"ENGINE-13033", EngineRejected, "the error path failed: an output parameter of the task may lack its variable"),
    (r"Cannot resolve identifier '(\w+)'", EngineRejected, r"an expression in the model needs the variable '\1'"),
    (r"ENGINE-02004 .* id '([\w.-]+)'", EngineRejected, r"no condition after '\1' in the model is true"),
    (
        r"Unsupported value type '[Jj]son'|Cannot find serializer for value",
        EngineRejected,
        "mappings, lists and strings of over 4,000 characters need the engine's Spin plugin, with its JSON format",
    ),
]


def interpret(response: Response) -> ZeebeError:
    problem, status = problem_of(response) or {}, response.status
    kind, text, code = problem.get("type"), str(problem.get("message") or ""), problem.get("code")
    if not (isinstance(kind, str) and kind.isidentifier() and "message" in problem):
        return error_for(response, "", "", from_engine=False)
    if code in (_OPTIMISTIC_LOCKING, _DEADLOCK) or kind == "OptimisticLockingException" or "ENGINE-03005" in text:
        return _refusal(Clash, status, kind, "it clashed with another transaction")
    if code == _TOO_LONG:
        return rejection(status, kind, "a name, a key or a string is too long for the engine's database")
    if text.startswith("At the moment the server has to handle too many requests"):
        return Backpressure("the engine has too many waiting polls")
    if text.startswith("Request rejected due to shutdown"):
        return EngineUnavailable("the engine is shutting down")
    if _MODEL_ERRORS.match(text):
        return rejection(status, kind, text)
    for pattern, error, meaning in _KNOWN:
        if found := re.search(pattern, text):
            return _refusal(error, status, kind, found.expand(meaning))
    if code == _FOREIGN_KEY or _DATABASE.search(kind) or "in the persistence layer" in text:
        return OutcomeUnknown(f"the engine's database failed ({status} {kind})", status)
    numbers = ", ".join(dict.fromkeys(re.findall(r"\b(?:ENGINE|DMN)-\d{5}\b", text)))
    detail = "" if status in (401, 403, 404) else f"{numbers} (the engine's log has the rest)".lstrip()
    if status == 500:  # The engine runs the model inside the call, and has rolled it back.
        return rejection(status, kind, detail)
    return error_for(response, kind, detail, from_engine=True)


@contextmanager
def expected() -> Iterator[None]:
    """An answer of the wrong shape may come from a proxy, so it says nothing of the call's outcome."""
    try:
        yield
    except (LookupError, TypeError, AttributeError, ValidationError):
        raise OutcomeUnknown("the answer is not what Camunda 7 sends") from None


def no_counterpart(what: str) -> NoCounterpart:
    return NoCounterpart(f"Camunda 7 has no counterpart of {what}")


def _refusal(error: type[EngineRejected], status: int, kind: str, detail: str) -> EngineRejected:
    return error(str(rejection(status, kind, detail)), status, kind, detail)
