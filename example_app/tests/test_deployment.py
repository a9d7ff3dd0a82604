"""The files in deploy/, against their own checkers and against the app."""

import json
import re
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from example_app.main import app
from example_app.settings import Settings
from fastapi_zeebe import ZeebeSettings
from fastapi_zeebe.testing import Harness
from tests.support.needs import need, program

DEPLOY = Path(__file__).parents[1] / "deploy"
RULES = [
    rule
    for group in yaml.safe_load((DEPLOY / "prometheus/rules.yaml").read_text())["groups"]
    for rule in group["rules"]
]
MANIFESTS = [each for path in sorted(DEPLOY.glob("kubernetes/*.yaml")) for each in yaml.safe_load_all(path.read_text())]
KEDA_QUERY = yaml.safe_load((DEPLOY / "keda/workers.yaml").read_text())["spec"]["triggers"][0]["metadata"]["query"]
DOCKER_COMMAND = json.loads(re.search(r"^CMD (.*)", (DEPLOY / "Dockerfile").read_text(), re.MULTILINE)[1])


def of_kind(kind):
    return [each for each in MANIFESTS if each["kind"] == kind]


@pytest.mark.once
@pytest.mark.parametrize("command", [["check", "rules", "rules.yaml"], ["test", "rules", "rules_test.yaml"]])
def test_promtool_accepts_the_rules(command):
    subprocess.run([program("promtool"), *command], cwd=DEPLOY / "prometheus", check=True)


@pytest.mark.once
@pytest.mark.parametrize(
    ("state", "pods"),
    [
        ({}, 20),
        ({"zeebe_jobs_paused": 1}, 2),
        ({"zeebe_breaker_state": 2}, 2),
        ({"zeebe_breaker_state": 1}, 2),
    ],
)
def test_the_keda_query_ignores_a_type_that_more_pods_would_not_help(tmp_path, state, pods):
    """Two API pods count the backlogs, and one of two workers has this `state` for the fuller type."""
    usual = {"zeebe_jobs_capacity": 32, "zeebe_jobs_paused": 0, "zeebe_breaker_state": 0}
    readings = {
        **{(pod, "ship"): {"zeebe_jobs_backlog": 640} for pod in ("api-1", "api-2")},
        **{(pod, "pack"): {"zeebe_jobs_backlog": 64} for pod in ("api-1", "api-2")},
        **{(pod, job_type): usual for pod in ("worker-1", "worker-2") for job_type in ("ship", "pack")},
        ("worker-2", "ship"): usual | state,
    }
    series = [
        {"series": f'{name}{{pod="{pod}", messaging_destination_name="{job_type}"}}', "values": str(value)}
        for (pod, job_type), values in readings.items()
        for name, value in values.items()
    ]
    expected = {"expr": KEDA_QUERY, "eval_time": "0m", "exp_samples": [{"labels": "{}", "value": pods}]}
    test = {"tests": [{"interval": "1m", "input_series": series, "promql_expr_test": [expected]}]}
    (tmp_path / "test.yaml").write_text(yaml.safe_dump(test))
    subprocess.run([program("promtool"), "test", "rules", "test.yaml"], cwd=tmp_path, check=True)


def test_the_keda_query_names_only_metrics_that_the_app_serves(shop_environment, monkeypatch):
    monkeypatch.setenv("ZEEBE_BACKLOG_INTERVAL", "15")
    with Harness(app) as h:
        served = {family.name for family in text_string_to_metric_families(h.http.get("/metrics").text)}
    assert set(re.findall(r"zeebe_\w+", KEDA_QUERY)) <= served


def test_each_alert_has_a_unit_test():
    tested = set(re.findall(r"alertname: (\w+)", (DEPLOY / "prometheus/rules_test.yaml").read_text()))
    assert tested == {rule["alert"] for rule in RULES if "alert" in rule}


def test_the_rules_name_only_metrics_and_labels_that_the_app_serves(h):
    h.run_job("reject-order", {"orderId": "unknown"})  # An incident.
    h.http.post("/orders", json={"sku": "kettle"})
    h.redeliver("reserve-stock")  # A lost lease.
    served = {
        sample.name: sample.labels
        for family in text_string_to_metric_families(h.http.get("/metrics").text)
        for sample in family.samples
    }
    for rule in RULES:
        metrics = set(re.findall(r"\b[a-z]+_\w+\b(?!\()", re.sub(r"by \(.*?\)", "", rule["expr"])))
        grouping = {label for labels in re.findall(r"by \((.*?)\)", rule["expr"]) for label in labels.split(", ")}
        assert metrics
        assert metrics <= served.keys()
        assert all(grouping - {"job", "namespace", "pod"} <= served[name].keys() for name in metrics)


@pytest.mark.once
@pytest.mark.parametrize("manifest", MANIFESTS, ids=lambda each: f"{each['kind']}-{each['metadata']['name']}")
def test_manifests_fit_the_kubernetes_schema(manifest):
    need(find_spec("kubernetes_validate"), "kubernetes-validate is not installed")
    import kubernetes_validate

    kubernetes_validate.validate(manifest, "1.33", strict=True)


@pytest.mark.parametrize("deployment", of_kind("Deployment"), ids=lambda each: each["metadata"]["name"])
def test_pods_are_set_up_as_the_app_expects(deployment, h, monkeypatch):
    pod = deployment["spec"]["template"]["spec"]
    [container], [config] = pod["containers"], of_kind("ConfigMap")
    for probe in ("startupProbe", "livenessProbe", "readinessProbe"):
        assert h.http.get(container[probe]["httpGet"]["path"]).status_code == 200
    assert f"--port={container['ports'][0]['containerPort']}" in DOCKER_COMMAND

    variables = config["data"] | {each["name"]: each.get("value", "secret") for each in container["env"]}
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    settings = ZeebeSettings()
    read = {f"ZEEBE_{name}" for name in settings.model_fields_set} | {
        f"SHOP_{name}" for name in Settings().model_fields_set
    }
    assert {name.upper() for name in read} == variables.keys()
    assert settings.workers_enabled == deployment["metadata"]["name"].endswith("worker")

    for_requests = int(DOCKER_COMMAND[-1].removeprefix("--timeout-graceful-shutdown="))
    assert (
        max(settings.drain_timeout + 5, settings.shutdown_delay) + for_requests < pod["terminationGracePeriodSeconds"]
    )


def test_autoscalers_use_recorded_metrics():
    metrics = [metric for scaler in of_kind("HorizontalPodAutoscaler") for metric in scaler["spec"]["metrics"]]
    used = {each["pods"]["metric"]["name"] for each in metrics if each["type"] == "Pods"}
    assert used == {rule["record"] for rule in RULES if "record" in rule}
