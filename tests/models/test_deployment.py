"""Models by other people deploy, however they were saved."""

import re

import pytest

from tests.conformance.cluster import deployed
from tests.support.needs import shared

MODELS = sorted(shared("models").glob("*/*.bpmn"))
DECISIONS = sorted(shared("models").glob("*/*.dmn"))


def label(path):
    return f"{path.parent.name}/{path.name}"


def test_every_model_is_there():
    assert (len(MODELS), len(DECISIONS)) == (61, 2)


@pytest.mark.parametrize("path", MODELS, ids=label)
def test_model_deploys_however_it_was_saved(cluster, path):
    text = path.read_text(encoding="utf-8")
    prefixes = r'(</?|xmlns:|xsi:type="| )(bpmn2?|zeebe)(?=[:=])'
    saved = [text, "\ufeff" + text.replace("\n", "\r\n"), re.sub(prefixes, r"\1other-\2", text)]
    executable = re.findall(r'<(?:\w+:)?process id="([^"]+)"[^>]* isExecutable="true"', text)
    for content in saved:
        answer = cluster.deploy_files({path.name: content.encode()})
        assert {each["processDefinitionId"] for each in deployed(answer, "processDefinition")} == set(executable)


@pytest.mark.parametrize("path", DECISIONS, ids=label)
def test_decision_deploys(cluster, path):
    ids = re.findall(r'<(?:\w+:)?decision id="([^"]+)"', path.read_text(encoding="utf-8"))
    answer = cluster.deploy_files({path.name: path.read_bytes()})
    assert {each["decisionDefinitionId"] for each in deployed(answer, "decisionDefinition")} == set(ids)
