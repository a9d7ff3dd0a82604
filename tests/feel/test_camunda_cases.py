"""Results that the tests of Camunda's own FEEL engine assert, and other people's DMN files."""

import json

from fastapi_zeebe._embedded.dmn import read_dmn
from fastapi_zeebe._embedded.feel import parse, to_json
from tests.support.needs import shared

# Scala's compiler turns these escapes into characters before FEEL sees them. The sample holds them raw.
MISREAD = [r'{\uD83D\uDC0E:"\uD83D\uDE00"}.`\uD83D\uDC0E`']


def test_the_sample_gives_camundas_results():
    cases = [json.loads(line) for line in shared("feel/cases.jsonl").read_text("utf-8").splitlines()]

    def agrees(case):
        result = to_json(parse(case["expression"]).evaluate(case["variables"]))
        return result == case["result"] and isinstance(result, bool) == isinstance(case["result"], bool)

    assert len(cases) > 900
    assert [case["expression"] for case in cases if not agrees(case)] == MISREAD


def test_other_peoples_decisions_load():
    files = sorted(shared("models").rglob("*.dmn"))
    assert files
    for file in files:
        assert read_dmn(file.read_bytes()).decisions
