"""The commands and their options. Each imports what it needs when it runs, so that `--help` is quick."""

from typing import Annotated

import typer

commands = typer.Typer(
    no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None
)


@commands.callback()
def _group() -> None:
    """Tools for FastAPI services that work Camunda jobs."""


@commands.command()
def engine(
    port: Annotated[int, typer.Option(min=0, max=65535, help="The port on 127.0.0.1. 0 takes a free one.")] = 8080,
    multi_tenancy: Annotated[bool, typer.Option("--multi-tenancy", help="Require a tenant in each call.")] = False,
    version: Annotated[str, typer.Option(help="The Camunda version whose REST API it speaks.")] = "8.10.0",
) -> None:
    """Serve the in-memory engine to any client, for development and tests."""
    from fastapi_zeebe._commands.engine import serve

    serve(port, multi_tenancy=multi_tenancy, version=version)
