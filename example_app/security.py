"""Who may see the jobs page, and pause a worker."""

import secrets
from typing import Annotated

from fastapi import Depends, HTTPException
from fastapi.security import HTTPBasic, HTTPBasicCredentials

from example_app.settings import CurrentSettings


async def require_admin(
    credentials: Annotated[HTTPBasicCredentials, Depends(HTTPBasic())], settings: CurrentSettings
) -> None:
    if settings.admin_password is None:
        raise HTTPException(403, "The admin routes are closed until SHOP_ADMIN_PASSWORD is set")
    given = f"{credentials.username}:{credentials.password}"
    expected = f"admin:{settings.admin_password.get_secret_value()}"
    if not secrets.compare_digest(given.encode(), expected.encode()):
        raise HTTPException(401, "Wrong user or password", {"WWW-Authenticate": "Basic"})
