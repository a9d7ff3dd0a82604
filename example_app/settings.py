"""The shop's own settings. Those of the worker are the `ZEEBE_*` variables."""

from typing import Annotated

from fastapi import Depends, Request
from pydantic import SecretStr
from pydantic_settings import BaseSettings, SettingsConfigDict


class Settings(BaseSettings):
    """Each is read from `SHOP_<NAME>`.

    Attributes:
        database_url: For PostgreSQL, `postgresql+asyncpg://user:password@host/database`.
        admin_password: That of the user `admin`, for `/admin`. Without one, nobody gets in.
        carrier_delay: Seconds that the pretend carrier takes over a booking.
    """

    model_config = SettingsConfigDict(env_prefix="SHOP_", env_ignore_empty=True)

    database_url: SecretStr = SecretStr("sqlite+aiosqlite:///orders.db")
    admin_password: SecretStr | None = None
    carrier_delay: float = 0


async def get_settings(request: Request) -> Settings:
    """A job gets the lifespan's state just as a route does."""
    settings: Settings = request.state.settings
    return settings


CurrentSettings = Annotated[Settings, Depends(get_settings)]
