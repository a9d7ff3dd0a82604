"""`python -m fastapi_zeebe` is the `fastapi-zeebe` command."""

from fastapi_zeebe.cli import main

if __name__ == "__main__":
    main()
