"""Test an app's own models against its own handlers, with no cluster and no sleeps."""

from fastapi_zeebe._model.errors import needs_extra

with needs_extra("dev", "fastapi_zeebe.testing"):
    from fastapi_zeebe.testing._blocking import Harness
    from fastapi_zeebe.testing._connectors import ConnectorError
    from fastapi_zeebe.testing._contract import assert_contract
    from fastapi_zeebe.testing._coverage import Coverage, coverage
    from fastapi_zeebe.testing._errors import HarnessError, ModelWarning, NeverIdle
    from fastapi_zeebe.testing._harness import AsyncHarness
    from fastapi_zeebe.testing._instances import Instance, OpenIncident
    from fastapi_zeebe.testing._mocks import MockedJob, MockJob
    from fastapi_zeebe.testing._outcomes import JobOutcome
    from fastapi_zeebe.testing._runs import Hold
    from fastapi_zeebe.testing._stand_ins import Mock, MockedCall

__all__ = [
    "AsyncHarness",
    "ConnectorError",
    "Coverage",
    "Harness",
    "HarnessError",
    "Hold",
    "Instance",
    "JobOutcome",
    "Mock",
    "MockJob",
    "MockedCall",
    "MockedJob",
    "ModelWarning",
    "NeverIdle",
    "OpenIncident",
    "assert_contract",
    "coverage",
]
