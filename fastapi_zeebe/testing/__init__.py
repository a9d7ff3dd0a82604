"""Test an app's own models against its own handlers, with no cluster and no sleeps."""

from fastapi_zeebe._model.errors import needs_extra

with needs_extra("dev", "fastapi_zeebe.testing"):
    from fastapi_zeebe.testing._blocking import Harness
    from fastapi_zeebe.testing._contract import assert_contract
    from fastapi_zeebe.testing._coverage import Coverage, coverage
    from fastapi_zeebe.testing._errors import HarnessError, NeverIdle
    from fastapi_zeebe.testing._harness import AsyncHarness
    from fastapi_zeebe.testing._instances import Instance, OpenIncident
    from fastapi_zeebe.testing._mocks import MockedJob, MockJob
    from fastapi_zeebe.testing._outcomes import JobOutcome
    from fastapi_zeebe.testing._runs import Hold

__all__ = [
    "AsyncHarness",
    "Coverage",
    "Harness",
    "HarnessError",
    "Hold",
    "Instance",
    "JobOutcome",
    "MockJob",
    "MockedJob",
    "NeverIdle",
    "OpenIncident",
    "assert_contract",
    "coverage",
]
