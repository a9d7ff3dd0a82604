from datetime import timedelta

import pytest
from fastapi.testclient import TestClient
from pydantic import Field
from pydantic_settings import InitSettingsSource

from fastapi_zeebe import Backoff, ConfigurationError, JobRouter, RateLimit, Zeebe, ZeebeSettings
from fastapi_zeebe._model.options import JobKeywords, JobOptions
from fastapi_zeebe._settings.keywords import SettingKeywords
from fastapi_zeebe.testing import Harness
from tests.support.running import app_with

CONSOLE_FILE = """\
# Downloaded from the console
export ZEEBE_ADDRESS='abc.bru-2.zeebe.camunda.io:443'
export ZEEBE_REST_ADDRESS='https://bru-2.zeebe.camunda.example/abc'
export ZEEBE_CLIENT_ID='me'
export ZEEBE_CLIENT_SECRET='s3cr${HOME}et~#'
export ZEEBE_AUTHORIZATION_SERVER_URL='https://login.example/oauth/token'
export ZEEBE_TOKEN_AUDIENCE='zeebe.example'
export CAMUNDA_CLUSTER_ID='abc'
"""


def start(zeebe, *others):
    app = app_with(zeebe)
    for other in others:
        app.include_router(other.router)
    with TestClient(app):
        return zeebe.job_types()


def options_of(zeebe):
    return {plan.declaration.type: plan.options for plan in zeebe._plans(app_with(zeebe))}


def test_defaults():
    settings = ZeebeSettings()
    assert (settings.rest_address, settings.concurrency, settings.lease) == ("http://localhost:8080", 32, 60)
    assert (settings.max_runtime, settings.drain_timeout, settings.shutdown_delay) == (300, 20, 0)
    assert settings.backoff == Backoff(initial=5, factor=3, max=600)


def test_kubernetes_gets_a_shutdown_delay_and_its_service_links_do_no_harm(monkeypatch):
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "kubernetes")
    monkeypatch.setenv("ZEEBE_PORT", "tcp://zeebe:26500")
    monkeypatch.setenv("ZEEBE_API_SERVICE_HOST", "zeebe-api")
    assert ZeebeSettings().shutdown_delay == 5


def test_the_environment_is_read_at_start_up_and_not_before(monkeypatch):
    monkeypatch.setenv("ZEEBE_CONCURRENCY", "many")
    zeebe = Zeebe(rest_address="embedded")
    zeebe.job("a")(lambda: None)
    monkeypatch.setenv("ZEEBE_CONCURRENCY", "7")
    assert start(zeebe)[0].concurrency == 7


def test_each_source_beats_the_next(monkeypatch):
    monkeypatch.setenv("ZEEBE_JOBS__IO_ACME__PAY_1__CONCURRENCY", "1")
    monkeypatch.setenv("CAMUNDA_WORKER_MAX_CONCURRENT_JOBS", "5")
    monkeypatch.setenv("CAMUNDA_WORKER_TIMEOUT", "90000")
    zeebe, router = Zeebe(concurrency=4), JobRouter(concurrency=3)
    router.job("io.acme::pay-1", concurrency=2)(lambda: None)
    router.job("decorator", concurrency=2)(lambda: None)
    router.job("router")(lambda: None)
    zeebe.job("keyword")(lambda: None)
    zeebe.include_jobs(router)
    options = options_of(zeebe)
    assert {type: each.concurrency for type, each in options.items()} == {
        "io.acme::pay-1": 1,
        "decorator": 2,
        "router": 3,
        "keyword": 4,
    }
    assert options["keyword"].lease == 90
    assert ZeebeSettings().concurrency == 5


@pytest.mark.parametrize(
    ("name", "text", "option", "value"),
    [
        ("LEASE", "PT2M", "lease", 120),
        ("MAX_RUNTIME", "1.5", "max_runtime", 1.5),
        ("ENABLED", "False", "enabled", False),
        ("RATE_LIMIT", "100/Minute", "rate_limit", RateLimit("100/Minute")),
        ("RATE_LIMIT", '{"rate": "1/day", "per_tenant": true}', "rate_limit", RateLimit("1/day", per_tenant=True)),
        ("BACKOFF__INITIAL", "2", "backoff", Backoff(initial=2)),
        ("TENANTS", "a, b", "tenants", ("a", "b")),
        ("TENANTS", '["a"]', "tenants", ("a",)),
        ("FETCH_VARIABLES", "all", "fetch_variables", "all"),
    ],
)
def test_each_option_can_come_from_the_environment(monkeypatch, name, text, option, value):
    monkeypatch.setenv(f"ZEEBE_JOBS__A__{name}", text)
    zeebe = Zeebe(rest_address="embedded")
    zeebe.job("a")(lambda: None)
    assert getattr(options_of(zeebe)["a"], option) == value
    start(zeebe)


@pytest.mark.parametrize(
    "save",
    [
        str.encode,
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("export ", "").encode(),
        lambda text: text.partition("\n")[2].replace("ZEEBE_", "zeebe_").encode("utf-8-sig"),
    ],
)
def test_a_credentials_file_works_however_it_was_saved(tmp_path, save):
    path = tmp_path / "credentials.txt"
    path.write_bytes(save(CONSOLE_FILE))
    settings = ZeebeSettings(env_file=path)
    assert settings.rest_address == "https://bru-2.zeebe.camunda.example/abc"
    assert (settings.client_id, settings.client_secret.get_secret_value()) == ("me", "s3cr${HOME}et~#")
    assert (settings.oauth_url, settings.token_audience) == ("https://login.example/oauth/token", "zeebe.example")
    assert "s3cr" not in repr(settings) + settings.model_dump_json()


def test_a_sourced_crlf_file_and_empty_values_do_no_harm(monkeypatch):
    monkeypatch.setenv("CAMUNDA_REST_ADDRESS", "http://gateway:8080/\r")
    monkeypatch.setenv("ZEEBE_REST_ADDRESS", "")
    assert ZeebeSettings().rest_address == "http://gateway:8080"


@pytest.mark.parametrize(
    ("settings", "environment", "message"),
    [
        ({"rest_address": "gateway:8080"}, {}, "setting rest_address: it must be an http"),
        ({"rest_address": "http://me:hunter2@gateway"}, {}, "must not hold credentials"),
        ({"rest_address": "http://me:hunter2/x@gateway"}, {}, "must not hold credentials"),
        ({"rest_address": "http://me:hunter2"}, {}, "port must be a number"),
        ({"rest_address": "http://gateway:26500"}, {}, "gRPC port"),
        ({}, {"ZEEBE_ADDRESS": "gateway:26500"}, "set ZEEBE_REST_ADDRESS"),
        ({"concurency": 3}, {}, "did you mean 'concurrency'"),
        ({"timeout": 3}, {}, "max_runtime.*lease"),
        ({"lease": timedelta(0)}, {}, "setting lease"),
        ({"env_file": "no-such-file"}, {}, "env_file 'no-such-file' cannot be read"),
        ({}, {"CAMUNDA_WORKER_TIMEOUT": "5m"}, "CAMUNDA_WORKER_TIMEOUT is not a number of milliseconds"),
        ({}, {"ZEEBE_DRAIN_TIMEOUT": "-1"}, "ZEEBE_DRAIN_TIMEOUT"),
        ({}, {"ZEEBE_JOBS__PAY__CONCURRENCY": "0"}, "ZEEBE_JOBS__PAY__CONCURRENCY"),
        ({}, {"ZEEBE_JOBS__PAY__RATE_LIMIT": "lots"}, "ZEEBE_JOBS__PAY__RATE_LIMIT.*not a rate"),
        ({}, {"ZEEBE_JOBS__PAI__CONCURRENCY": "1"}, "PAI__CONCURRENCY matches no handler.*PAY__CONCURRENCY"),
        ({}, {"ZEEBE_JOBS__PAY__TIMEOUT": "1"}, "MAX_RUNTIME or LEASE"),
    ],
)
def test_a_bad_setting_stops_start_up_by_name(monkeypatch, settings, environment, message):
    if "ZEEBE_ADDRESS" not in environment:
        monkeypatch.setenv("ZEEBE_REST_ADDRESS", "embedded")
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    zeebe = Zeebe(**settings)
    zeebe.job("pay")(lambda: None)
    with pytest.raises(ConfigurationError, match=message) as raised:
        start(zeebe)
    assert "hunter2" not in str(raised.value)


def test_a_per_type_variable_may_be_for_the_other_zeebe_of_the_app(monkeypatch):
    monkeypatch.setenv("ZEEBE_JOBS__B__CONCURRENCY", "1")
    one, two = Zeebe(rest_address="embedded"), Zeebe(rest_address="embedded")
    one.job("a")(lambda: None)
    two.job("b")(lambda: None)
    assert start(one, two)[0].concurrency == 32


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"timeout": 5}, "max_runtime.*lease"),
        ({"concurrency": 0}, "job 'a': concurrency"),
        ({"rate_limit": "0/second"}, "not a rate"),
        ({"max_run_time": 1}, "did you mean 'max_runtime'"),
    ],
)
def test_a_bad_option_is_refused_where_it_is_written(options, message):
    with pytest.raises(ConfigurationError, match=message):
        Zeebe().job("a", **options)


def test_a_variable_for_one_part_of_an_option_keeps_the_other_parts(monkeypatch):
    monkeypatch.setenv("ZEEBE_JOBS__A__BACKOFF__MAX", "1000")
    monkeypatch.setenv("ZEEBE_JOBS__A__RATE_LIMIT__PER_TENANT", "true")
    zeebe = Zeebe()
    zeebe.job("a", backoff=Backoff(initial=100, factor=1), rate_limit="1/day")(lambda: None)
    options = options_of(zeebe)["a"]
    assert (options.backoff, options.rate_limit) == (Backoff(100, 1, 1000), RateLimit("1/day", per_tenant=True))


def test_a_keyword_beats_the_other_way_to_give_a_secret(monkeypatch):
    monkeypatch.setenv("ZEEBE_CLIENT_SECRET_FILE", "stale")
    assert Zeebe(client_secret="new").settings.client_secret_file is None
    assert str(Zeebe().settings.client_secret_file) == "stale"


def test_deploy_takes_an_iterator_of_paths(tmp_path):
    (tmp_path / "p.bpmn").touch()
    zeebe = Zeebe(deploy=tmp_path.glob("*.bpmn"))
    assert zeebe.settings.deploy == zeebe.settings.deploy == (str(tmp_path / "p.bpmn"),)


def test_a_rate_from_the_environment_stays_per_tenant(monkeypatch):
    monkeypatch.setenv("ZEEBE_JOBS__A__RATE_LIMIT", "2/hour")
    zeebe = Zeebe(tenants=["eu", "us"])
    zeebe.job("a", rate_limit=RateLimit("1/hour", per_tenant=True))(lambda: None)
    with Harness(app_with(zeebe)) as h:
        assert all(h.run_job("a", tenant=tenant).completed for tenant in ("eu", "eu", "us", "us"))


def test_type_checkers_know_every_setting_and_option():
    assert SettingKeywords.__optional_keys__ == ZeebeSettings.model_fields.keys()
    assert JobKeywords.__optional_keys__ == JobOptions.model_fields.keys()


@pytest.mark.parametrize(
    "names",
    [
        ("CAMUNDA_CLIENT_REST_ADDRESS", "CAMUNDA_CLIENT_TENANT_ID", "CAMUNDA_CLIENT_AUTH_CLIENT_ID"),
        ("CAMUNDA_CLIENT_RESTADDRESS", "CAMUNDA_CLIENT_TENANTID", "CAMUNDA_CLIENT_AUTH_CLIENTID"),
        ("camunda.client.zeebe.rest-address", "camunda.client.tenantId", "camunda.client.auth.client-id"),
    ],
)
def test_springs_names_work_in_each_of_its_spellings(monkeypatch, names):
    for name, value in zip(names, ("https://camunda.example", "acme", "me"), strict=True):
        monkeypatch.setenv(name, value)
    settings = ZeebeSettings()
    assert (settings.rest_address, settings.tenant_id, settings.client_id) == ("https://camunda.example", "acme", "me")


@pytest.mark.parametrize(
    "variable",
    [
        "CAMUNDA_CLIENT_MODE",
        "CAMUNDA_CLIENT_CLOUD_CLUSTERID",
        "CAMUNDA_CLIENT_CLOUD_CLUSTER_ID",
        "CAMUNDA_CLIENT_CLOUD_REGION",
        "CAMUNDA_CLUSTER_ID",
    ],
)
def test_a_saas_cluster_without_an_address_is_refused_by_name(monkeypatch, variable):
    monkeypatch.setenv(variable, "SaaS")
    with pytest.raises(ConfigurationError, match=f"{variable}.*set ZEEBE_REST_ADDRESS"):
        _ = Zeebe().settings
    assert Zeebe(rest_address="embedded").settings.rest_address == "embedded"


def test_the_defaults_of_camundas_clients_are_accepted(monkeypatch):
    monkeypatch.setenv("CAMUNDA_WORKER_REQUEST_TIMEOUT", "0")
    monkeypatch.setenv("CAMUNDA_CLIENT_MODE", "self-managed")
    assert Zeebe().settings.poll_wait == 5


@pytest.mark.parametrize(
    "line",
    [
        '$env:ZEEBE_CLIENT_SECRET="hunter2"',
        "$env:ZEEBE_CLIENT_SECRET = 'hunter2'",
        "set ZEEBE_CLIENT_SECRET=hunter2",
        "ZEEBE_CLIENT_SECRET: hunter2",
        "ZEEBE_CLIENT_SECRET:hunter2",
        '{"ZEEBE_CLIENT_SECRET":"hunter2"}',
        "ZEEBE_CLIENT_SECRET='hunter2",
    ],
)
def test_a_line_that_cannot_be_read_is_refused_by_its_number(tmp_path, line):
    (tmp_path / "env").write_text(f"ZEEBE_CLIENT_ID=me\n\n{line}\n")
    with pytest.raises(ConfigurationError, match="line 3 is not `NAME=value`") as raised:
        _ = Zeebe(env_file=tmp_path / "env").settings
    assert "hunter2" not in str(raised.value)


def test_a_subclass_has_its_own_prefix_secrets_files_and_fields(monkeypatch, tmp_path):
    (tmp_path / "billing_client_secret").write_text("from-a-file\n")
    (tmp_path / ".env").write_text("BILLING_LEASE=PT2M\nBILLING_CURRENCY=EUR\nUNRELATED=1\n", encoding="utf-8-sig")

    class Billing(ZeebeSettings, env_prefix="BILLING_", secrets_dir=tmp_path, env_file=[tmp_path / ".env", "absent"]):
        currency: str
        plans: list[int]
        worker_name: str = Field(validation_alias="POD_NAME")

    variables = {"BILLING_TENANTS": "a, b", "BILLING_PLANS": "[1, 2]", "POD_NAME": "pod-1"}
    for name, value in (variables | {"ZEEBE_CONCURRENCY": "1", "CAMUNDA_CLIENT_ID": "of-another-engine"}).items():
        monkeypatch.setenv(name, value)
    settings = Zeebe(settings_class=Billing).settings
    assert (settings.client_secret.get_secret_value(), settings.lease) == ("from-a-file", 120)
    assert (settings.tenants, settings.worker_name) == (("a", "b"), "pod-1")
    assert (settings.currency, settings.plans) == ("EUR", [1, 2])
    assert (settings.concurrency, settings.client_id) == (32, None)
    monkeypatch.setenv("BILLING_CONCURRENCY", "many")
    with pytest.raises(ConfigurationError, match="BILLING_CONCURRENCY"):
        _ = Zeebe(settings_class=Billing).settings


def test_pydantics_own_keywords_and_sources_work(monkeypatch, tmp_path):
    class WithVault(ZeebeSettings):
        @classmethod
        def settings_customise_sources(cls, settings_cls, **sources):
            vault = InitSettingsSource(settings_cls, {"client_id": "vault", "tenant_id": "vault"})
            return *super().settings_customise_sources(settings_cls, **sources), vault

    monkeypatch.setenv("CAMUNDA_TENANT_ID", "acme")
    monkeypatch.setenv("OTHER_CONCURRENCY", "2")
    (tmp_path / "zeebe_worker_name").write_text("from-a-file")
    assert (WithVault().client_id, WithVault().tenant_id) == ("vault", "acme")
    assert ZeebeSettings(_env_prefix="OTHER_").concurrency == 2
    assert ZeebeSettings(_secrets_dir=tmp_path).worker_name == "from-a-file"
