"""The pages of Camunda's documentation that the tests follow. A test names its own with `@follows`."""

import pytest

SITE = "https://docs.camunda.io/docs/"
REST = "apis-tools/orchestration-cluster-api-rest"

_FOLDERS = {
    "components/modeler/bpmn": """
        ad-hoc-subprocesses business-rule-tasks call-activities compensation-events compensation-handler
        conditional-events embedded-subprocesses error-events escalation-events event-based-gateways
        event-subprocesses exclusive-gateways inclusive-gateways link-events manual-tasks message-events multi-instance
        none-events parallel-gateways receive-tasks script-tasks send-tasks service-tasks signal-events
        terminate-events timer-events undefined-tasks user-tasks
    """,
    "components/modeler/dmn": """
        decision-literal-expression decision-table-hit-policy decision-table-output decision-table-rule
    """,
    "components/concepts": """
        execution-listeners expressions incidents job-workers messages multi-tenancy process-instance-creation
        process-instance-migration process-instance-modification resource-deletion signals user-task-listeners variables
    """,
    "components/best-practices/modeling": "choosing-the-resource-binding-type",
    "apis-tools/zeebe-api": "gateway-service",
    f"{REST}/specifications": """
        activate-jobs create-document delete-document get-document get-start-process-form get-user-task-form
        search-process-instance-incidents search-user-task-effective-variables search-user-task-variables
        search-user-tasks
    """,
}

PAGES = {
    **{name: f"{SITE}{folder}/{name}/" for folder, names in _FOLDERS.items() for name in names.split()},
    "cluster-variables": f"{SITE}components/modeler/feel/cluster-variable/overview/",
    "rest-overview": f"{SITE}{REST}/orchestration-cluster-api-rest-overview/",
    "data-fetching": f"{SITE}{REST}/orchestration-cluster-api-rest-data-fetching/",
    "job-lease-token": f"{SITE}next/apis-tools/typescript/api-reference/index/type-aliases/JobLeaseToken/",
}


def follows(page, since=(8, 8)):
    """`since` is the first version of Camunda with the behaviour; the test is skipped on an older cluster."""
    return pytest.mark.follows(PAGES[page], since=since)
