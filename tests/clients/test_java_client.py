from tests.clients.jvm import run_java
from tests.support.bpmn import end_event, exclusive, otherwise, process, service_task, user_task, when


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


def test_java_client_streams_and_works_over_grpc(grpc_address, files, tmp_path):
    review = user_task("review", groups="sales", priority="80", task_listeners=[("creating", "listener")] * 2)
    ways = exclusive("way", when("=false", review), otherwise(end_event("done")))
    (streamed := tmp_path / "streamed.bpmn").write_text(
        process("streamed", service_task("stream", headers={"psp": "acme"}), ways)
    )
    seen = dict(line.split("=", 1) for line in run_java("Stream", f"http://{grpc_address}", *files, streamed))
    assert seen.pop("version").startswith("8.")
    assert seen == {
        "role": "LEADER",
        "processes": "[order, streamed]",
        "decisions": "[fee]",
        "fee": "2",
        "streamed": "100",
        "created": "order 1 [rush] B1",
        "job": "BPMN_ELEMENT charge [rush] 5",
        "again": "FAILED_PRECONDITION",
        "listener": "TASK_LISTENER CREATING [sales] 80",
        "corrected": "[ops]",
        "message": "true",
        "signal": "true",
        "missing": "NOT_FOUND",
        "deletion": "UNIMPLEMENTED",
    }
