"""The contract check as one assertion."""

import os
from collections.abc import Sequence

from fastapi import FastAPI

from fastapi_zeebe._app.inspection import findings_for


def assert_contract(
    app: FastAPI, *models: str | os.PathLike[str], external: Sequence[str] = (), ignore: Sequence[str] = ()
) -> None:
    """Raise `AssertionError` with every finding of `fastapi-zeebe check`. The app is not started.

    **The finding `misspelt-variable`.** Any variable may come with the start, a message or another service, so one that
    nothing sets is no fault. A finding needs two spellings of one name, at least one of them a handler's. Fields are
    compared too, as in `receipt.payment_id`. The variables of decisions and forms are not read.

    | Two names differ | Example | One name? |
    |---|---|---|
    | in case or separators | `paymentID`, `payment_id` | yes |
    | by a typo that turns an English word of five letters or more into a non-word | `oderId` | yes |
    | by a typo that makes another English word | `planId`, `plantId` | no |
    | by a typo in jargon or another language | `rechnugnId` | only two swapped letters, in a word of seven or more |
    | in a plural or a number | `orderIds`, `address2` | no |

    The English words are those of pyspellchecker. A word that is a thousand times rarer than the other spelling counts
    as a non-word. One of these must also hold:

    - An earlier result or mapping sets one spelling, and nothing sets the one that is read.
    - A task's input mapping sets one, and its handler reads the other.
    - Both are read, and both would have to come with the start.
    - The model has a parameter's Python spelling, which makes the job an incident. A mapping from `order_id` to
      `orderId` does not help, since the job still sees both. Name the variable with `Variable("orderId")`.

    The check follows the engine's scopes. A variable stays in the nearest scope that has its name from an input
    mapping, a start listener, an `inputElement` or an `outputElement`. It crosses a call activity as the call's
    settings and mappings say, unless an expression names the called process.

    A difference in case or separators is not reported if something may have set the other spelling in between: another
    service's task or listener, a handler whose result is not declared or, if both are read, a message or a user task.

    Args:
        app: It includes a `Zeebe`'s router.
        models: Files, folders or patterns. Without any, the app's `deploy` patterns.
        external: Job types that other services work. `*` matches anything.
        ignore: Findings to leave out, each as `kind:name`, such as `"no-task:audit-*"`.
    """
    __tracebackhide__ = True
    if findings := findings_for(app, models, external=_listed(external), ignore=_listed(ignore)):
        raise AssertionError("\n  ".join(["handlers and models disagree:", *map(str, findings)]))


def _listed(patterns: Sequence[str]) -> Sequence[str]:
    # Taken letter by letter, "audit-*" would hold a "*" that matches everything.
    return [patterns] if isinstance(patterns, str) else patterns
