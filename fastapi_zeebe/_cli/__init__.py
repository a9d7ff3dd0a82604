"""The commands and their options. Each imports what it needs when it runs, so that `--help` is quick."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

commands = typer.Typer(
    help="Tools for FastAPI services that work Camunda jobs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

App = Annotated[str, typer.Argument(metavar="APP", help="The FastAPI app, as module:attribute.", show_default=False)]
AppDir = Annotated[Path, typer.Option(help="The folder to import the app from.")]
Factory = Annotated[bool, typer.Option("--factory", help="APP is a function that returns the app.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
BpmnJsUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="Your own copy of bpmn-js for the page, instead of the one on a CDN.")
]
GrpcPort = Annotated[
    int | None,
    typer.Option(min=0, max=65535, help="Also serve gRPC on this port, usually 26500. Needs the grpc extra."),
]
External = Annotated[
    list[str] | None,
    typer.Option(metavar="TYPE", help="A job type that another service works. * matches anything. Repeatable."),
]


@commands.command()
def dev(
    app: App,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The app's port. 0 takes a free one.")] = 8000,
    engine_port: Annotated[int, typer.Option(min=0, max=65535, help="The port of the engine and its page.")] = 8080,
    grpc_port: GrpcPort = None,
    reload_dir: Annotated[
        list[Path] | None, typer.Option(exists=True, file_okay=False, help="Another folder to watch. Repeatable.")
    ] = None,
    app_dir: Annotated[
        Path, typer.Option(exists=True, file_okay=False, help="The folder to import the app from, and to watch.")
    ] = Path(),
    factory: Factory = False,
    bpmn_js_url: BpmnJsUrl = None,
) -> None:
    """Run the app against the in-memory engine, with a page to act on its instances.

    The app reloads when a Python file is saved, a saved model is deployed, and the instances stay. The app's own
    engine address, credentials and Redis are not used.
    """
    from fastapi_zeebe._cli.dev.supervisor import develop

    develop(
        app,
        app_dir,
        factory=factory,
        port=port,
        engine_port=engine_port,
        grpc_port=grpc_port,
        reload_folders=reload_dir or [],
        bpmn_js_url=bpmn_js_url,
    )


@commands.command()
def check(
    app: App,
    models: Annotated[
        list[str] | None, typer.Argument(help="Files, folders or patterns. By default, those that the app deploys.")
    ] = None,
    external: External = None,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="KIND:NAME", help="A finding to leave out, such as 'no-task:audit-*'.")
    ] = None,
    as_json: AsJson = False,
    app_dir: AppDir = Path(),
    factory: Factory = False,
) -> None:
    """Find where handlers and models disagree.

    Exits with 1 if there are findings. The app is imported, and not started.
    """
    from fastapi_zeebe._app.inspection import findings_for
    from fastapi_zeebe._cli.apps import load_app

    loaded = load_app(app, app_dir, factory=factory)
    findings = findings_for(loaded, models or (), external=external or (), ignore=ignore or ())
    verdict = f"{len(findings)} finding{'s' * (len(findings) > 1)}." if findings else "Handlers and models agree."
    _print(findings, [*map(str, findings), verdict], as_json=as_json)
    raise typer.Exit(1 if findings else 0)


@commands.command()
def jobs(app: App, as_json: AsJson = False, app_dir: AppDir = Path(), factory: Factory = False) -> None:
    """Print each job type's inputs, outputs, errors and limits."""
    from fastapi_zeebe._app.inspection import plans_of
    from fastapi_zeebe._cli.apps import load_app
    from fastapi_zeebe._cli.jobs import describe
    from fastapi_zeebe._contract.catalogue import catalogue

    entries = catalogue(plans_of(load_app(app, app_dir, factory=factory)))
    _print(entries, ["\n\n".join(map(describe, entries)) or "The app has no handlers."], as_json=as_json)


@commands.command()
def templates(
    app: App,
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write to.")] = Path(
        ".camunda/element-templates"
    ),
    tool: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TYPE", help="Also write this handler as an agent's tool. * matches anything. Repeatable."
        ),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files that this command did not write.")] = False,
    app_dir: AppDir = Path(),
    factory: Factory = False,
) -> None:
    """Write a Camunda Modeler element template for each handler."""
    from fastapi_zeebe._cli.apps import load_app
    from fastapi_zeebe._cli.files import write_templates

    write_templates(load_app(app, app_dir, factory=factory), output, force=force, tools=tool or ())


@commands.command()
def scaffold(
    models: Annotated[list[str], typer.Argument(help="Files, folders or patterns.", show_default=False)],
    output: Annotated[Path, typer.Option("--output", "-o", help="The folder to write to.")] = Path(),
    external: External = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
) -> None:
    """Write typed handlers, and tests of them, for a model."""
    from fastapi_zeebe._cli.files import write_scaffold

    write_scaffold(models, output, external or [], force=force)


@commands.command()
def doctor(
    app: Annotated[
        str | None, typer.Argument(metavar="[APP]", help="Use this app's settings, and not the environment's alone.")
    ] = None,
    env_file: Annotated[
        Path | None, typer.Option(help="A file of settings, such as one from Camunda's console.")
    ] = None,
    as_json: AsJson = False,
    app_dir: AppDir = Path(),
    factory: Factory = False,
) -> None:
    """Check address, TLS, credentials, version and tenants.

    Says what to fix, and then exits with 1. It takes no job. For an app with an outbox, it deploys and starts an empty
    process to try the search, and it changes nothing else on the engine.
    """
    from fastapi_zeebe._cli.apps import load_app
    from fastapi_zeebe._cli.doctor import examine

    results = examine(load_app(app, app_dir, factory=factory) if app else None, env_file)
    _print(results, list(map(str, results)), as_json=as_json)
    raise typer.Exit(1 if any(result.status == "FAIL" for result in results) else 0)


@commands.command()
def engine(
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port of REST and the page. 0 takes a free one.")
    ] = 8080,
    grpc_port: GrpcPort = None,
    host: Annotated[
        str, typer.Option(help="The address to listen on, such as 0.0.0.0 in a container. There is no authentication.")
    ] = "127.0.0.1",
    deploy: Annotated[
        list[str] | None, typer.Option(metavar="PATTERN", help="Files to deploy at the start. Repeatable.")
    ] = None,
    multi_tenancy: Annotated[bool, typer.Option("--multi-tenancy", help="Require a tenant in each call.")] = False,
    version: Annotated[str, typer.Option(help="The Camunda version whose REST API it speaks.")] = "8.10.0",
    bpmn_js_url: BpmnJsUrl = None,
) -> None:
    """Serve the in-memory engine and its page, for development and tests."""
    from fastapi_zeebe._cli.engine import serve

    serve(
        host,
        port,
        grpc_port,
        deploy=deploy or (),
        multi_tenancy=multi_tenancy,
        version=version,
        bpmn_js_url=bpmn_js_url,
    )


def _print(records: Sequence[Any], lines: Sequence[str], *, as_json: bool) -> None:
    typer.echo(
        json.dumps([record.model_dump(mode="json") for record in records], indent=2) if as_json else "\n".join(lines)
    )
