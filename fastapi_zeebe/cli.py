"""The entry point of the `fastapi-zeebe` command."""

import io
import sys

from fastapi_zeebe._model.errors import ZeebeError, needs_extra


def main() -> None:
    """Run a command. It exits with 1 if it has findings, and with 2 and one line if it could not do its work."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # A pipe on Windows has a code page, which lacks most characters.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with needs_extra("dev", "the command line"):
            from fastapi_zeebe._cli import commands

            commands(prog_name="fastapi-zeebe")
    except (ZeebeError, OSError) as error:
        print("Error:", *str(error).split(), file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    main()
