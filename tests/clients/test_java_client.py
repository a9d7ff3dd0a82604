from tests.clients.jvm import run_java


def test_java_client_deploys_starts_works_and_searches(address, files):
    seen = dict(line.split("=", 1) for line in run_java("Drive", address, *files))
    assert seen.pop("version").startswith("8.")
    assert seen == {
        "processes": "[order]",
        "decisions": "[fee]",
        "fee": "2",
        "incident": "JOB_NO_RETRIES card declined",
        "assignee": "kim",
        "state": "COMPLETED",
        "passed": "[order-start, price, charge, review, shipped-event, order-end]",
        "variables": '[amount:500, approved:true, fee:2, orderId:"A1", receipt:"acme-A1"]',
        "jobs": "[charge:COMPLETED]",
        "missing": "404 NOT_FOUND",
    }
