from fastapi_zeebe import Zeebe
from fastapi_zeebe.testing import Harness
from tests.support.running import app_with


def run(handler, variables=None, *, headers=None, settings=None, **options):
    """The outcome of one job of a lone handler."""
    zeebe = Zeebe(**settings or {})
    zeebe.job("a", **options)(handler)
    with Harness(app_with(zeebe)) as h:
        return h.run_job("a", variables, headers=headers)
