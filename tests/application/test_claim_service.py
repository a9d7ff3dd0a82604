"""One day of the claim service, with a lagging search: in the harness, and against the engine served over HTTP."""

import json
import time

import pytest
from fastapi.testclient import TestClient

from fastapi_zeebe.testing import Harness, assert_contract
from tests.application.claim_service import Bank, make_app
from tests.conformance.dmn import decisions, literal
from tests.conformance.serving import serve_embedded
from tests.support.bpmn import catch_event, message, process, service_task, user_task, xml

FORM = {"id": "review-form", "type": "default", "components": [{"type": "checkbox", "key": "approved"}]}
PHOTO = bytes(range(256)) * 8000


def claim_model(review_id):
    review = user_task(review_id, groups="adjusters", priority="=urgency")
    review.extensions.append(xml("zeebe:formDefinition", formId="review-form"))
    settlement = catch_event("await-bank", message("payout-settled", "=claimId"))
    return process("claim", service_task("inspect"), review, service_task("pay-out"), settlement)


@pytest.fixture
def models(tmp_path):
    (tmp_path / "claim.bpmn").write_text(claim_model("review"))
    (tmp_path / "review.form").write_text(json.dumps(FORM))
    (tmp_path / "score.dmn").write_text(decisions(literal("claim-score", "{urgency: floor(amount / 100)}")))
    return [tmp_path / "*"]


@pytest.fixture(params=["harness", "served"])
def service(request, models):
    """The app, an HTTP client for it, and a way to let some time pass."""
    if request.param == "harness":
        with Harness(app := make_app(deploy=models), search_lag=1.5) as h:
            yield app, h.http, lambda: h.advance(0.5)
    else:
        with (
            serve_embedded(search_lag=0.2) as address,
            TestClient(app := make_app(deploy=models, rest_address=address, poll_wait=0.2)) as http,
        ):
            yield app, http, lambda: time.sleep(0.05)


def test_the_handles_agree_with_the_models(models):
    assert_contract(make_app(deploy=models))


def test_three_claims_are_filed_reviewed_migrated_and_paid(service):
    app, http, let_time_pass = service
    bank = Bank()
    bank.is_open = False
    app.dependency_overrides[Bank] = lambda: bank

    def shown(path, **expected):
        for _ in range(400):
            answer = http.get(path).raise_for_status().json()
            if answer | expected == answer:
                return answer
            let_time_pass()
        pytest.fail(f"{path} never showed {expected}: {answer}")

    def file_claim(claim_id, amount):
        photo = {"photo": ("dent \u00e4.png", PHOTO, "image/png")}
        return http.post("/claims", data={"claim_id": claim_id, "amount": amount}, files=photo).json()

    small, large, medium = file_claim("S", "100.50"), file_claim("L", "9000"), file_claim("M", "5000")
    assert http.get(f"/claims/{small}").json()["variables"]["amount"] == "100.5"  # At once, despite the lag.
    assert http.get(f"/claims/{large}/photo").content == PHOTO

    first_page = shown("/tasks", total=3)
    last_page = http.get("/tasks", params={"after": first_page["next"]}).json()
    tasks = first_page["items"] + last_page["items"]
    assert ([task["process_instance_key"] for task in tasks], last_page["next"]) == ([large, medium, small], None)
    task = f"/tasks/{tasks[0]['key']}"
    review = http.get(task).json()
    assert (review["form"], review["data"]["photo_bytes"]) == (FORM, len(PHOTO))

    for user, status in (("kim", 204), ("lee", 409)):
        assert http.post(f"{task}/claim", params={"user": user, "due": "2030-01-02T03:04:05Z"}).status_code == status
    for status in (204, 404):
        assert http.post(f"{task}/completion", json={"approved": True}).status_code == status
    [incident] = shown(f"/claims/{large}", has_incident=True)["incidents"]
    assert (incident["element_id"], "bank is closed" in incident["error_message"]) == ("pay-out", True)

    assert http.post("/operations/upgrade", files={"model": claim_model("second-review")}).json() == 2
    shown(f"/claims/{medium}", version=2, waiting_at=["second-review"])
    assert http.post(f"/operations/claims/{small}/fast-track").status_code == 204
    shown(f"/claims/{small}", has_incident=True, waiting_at=["pay-out"])

    bank.is_open = True
    assert http.post("/operations/retry-payouts").json() == 2
    for claim_id, key in (("L", large), ("S", small)):
        assert http.post(f"/bank/{claim_id}", json={"paid_out": "1"}).status_code == 204
        shown(f"/claims/{key}", state="COMPLETED", waiting_at=[], incidents=[])
    assert http.post(f"/operations/claims/{small}/fast-track").status_code == 404
    assert [task["element_id"] for task in shown("/tasks", total=1)["items"]] == ["second-review"]
