import json

import pytest

from tests.conformance.cluster import deployed
from tests.conformance.dmn import decisions, literal, table
from tests.conformance.pages import follows
from tests.support.bpmn import business_rule_task, process

OVERLAPPING = [("> 0", "10"), ("> 5", "30"), ("> 2", "20"), ("< 0", "99")]


def decide(cluster, *each, **variables):
    cluster.deploy(decisions(*each))
    return cluster.evaluate("d", variables)


def output(cluster, *each, **variables):
    answer = decide(cluster, *each, **variables)
    assert not answer.get("failureMessage")
    return json.loads(answer["output"])


def fails(cluster, *each, **variables):
    answer = decide(cluster, *each, **variables)
    assert answer["failureMessage"]
    assert answer["failedDecisionDefinitionId"] == cluster.name("d")


@follows("decision-table-hit-policy")
@pytest.mark.parametrize(
    ("policy", "aggregation", "n", "expected"),
    [
        (None, None, 1, 10),
        ("UNIQUE", None, -1, 99),
        ("UNIQUE", None, 0, None),
        ("FIRST", None, 9, 10),
        ("FIRST", None, 0, None),
        ("RULE ORDER", None, 9, [10, 30, 20]),
        ("RULE ORDER", None, 1, [10]),
        ("COLLECT", "SUM", 9, 60),
        ("COLLECT", "MIN", 9, 10),
        ("COLLECT", "MAX", 9, 30),
        ("COLLECT", "COUNT", 9, 3),
    ],
)
def test_hit_policy(cluster, policy, aggregation, n, expected):
    assert output(cluster, table("d", ["n"], OVERLAPPING, policy=policy, aggregation=aggregation), n=n) == expected


@follows("decision-table-hit-policy")
def test_collect_gives_every_match_in_any_order(cluster):
    assert sorted(output(cluster, table("d", ["n"], OVERLAPPING, policy="COLLECT"), n=9)) == [10, 20, 30]


@follows("decision-table-hit-policy")
def test_any_accepts_matches_that_agree(cluster):
    assert output(cluster, table("d", ["n"], [("> 0", '"yes"'), ("> 1", '"yes"')], policy="ANY"), n=2) == "yes"


@follows("decision-table-hit-policy")
@pytest.mark.parametrize("policy", [None, "UNIQUE", "ANY"])
def test_violated_hit_policy_fails(cluster, policy):
    fails(cluster, table("d", ["n"], OVERLAPPING, policy=policy), n=9)


@follows("decision-table-hit-policy")
@pytest.mark.parametrize(("policy", "expected"), [("PRIORITY", "high"), ("OUTPUT ORDER", ["high", "mid", "low"])])
def test_hit_policies_that_rank_outputs(cluster, policy, expected):
    """The page leaves these two out; the results are those of the DMN standard."""
    rules = [("-", '"low"'), ("-", '"high"'), ("-", '"mid"')]
    assert output(cluster, table("d", ["n"], rules, policy=policy, ranking='"high","mid","low"'), n=1) == expected


@follows("decision-table-rule")
@pytest.mark.parametrize(
    ("season", "guests", "dish"),
    [("Winter", 8, "roast"), ("Fall", 9, "stew"), ("Spring", 5, "steak"), ("Summer", 4, "4 salads"), ("Fall", 1, None)],
)
def test_rule_needs_all_its_input_entries(cluster, season, guests, dish):
    rules = [
        ('"Winter"', "<= 8", '"roast"'),
        ('"Fall","Winter"', "> 8", '"stew"'),
        ('not("Fall","Winter")', "[5..8]", '"steak"'),
        ('"Summer"', "", 'string(party.guests) + " salads"'),
    ]
    dishes = table("d", ["season", "party.guests"], rules)
    assert output(cluster, dishes, season=season, party={"guests": guests}) == dish


@follows("decision-table-output")
@pytest.mark.parametrize(("policy", "expected"), [("FIRST", {"a": 1, "b": 2}), ("RULE ORDER", [{"a": 1, "b": 2}] * 2)])
def test_several_outputs_form_a_context(cluster, policy, expected):
    assert output(cluster, table("d", ["1"], [("-", "1", "2")] * 2, outputs=["a", "b"], policy=policy)) == expected


@follows("decision-literal-expression")
def test_literal_expression(cluster):
    assert output(cluster, literal("d", "{total: sum(prices)}"), prices=[1, 2.5]) == {"total": 3.5}


@follows("decision-table-output")
def test_required_table_is_read_by_its_id_and_evaluated_first(cluster):
    rate = table("rate", ["n"], [("> 0", "2")])
    fees = table("fees", ["rate"], [("2", "10", "1")], outputs=["base", "extra"], requires=["rate"])
    answer = decide(cluster, literal("d", "fees.base + fees.extra", requires=["fees"]), fees, rate, n=1)
    evaluated = answer["evaluatedDecisions"]
    assert [each["decisionDefinitionId"] for each in evaluated] == ["rate", "fees", cluster.name("d")]
    assert [(rule["ruleId"], rule["ruleIndex"]) for rule in evaluated[0]["matchedRules"]] == [("rate-rule-1", 1)]
    assert [each["inputValue"] for each in evaluated[1]["evaluatedInputs"]] == ["2"]
    assert answer["output"] == "11"


@follows("decision-literal-expression")
def test_required_literal_is_read_by_its_variable_name(cluster):
    base = literal("base", "n * 2", variable="doubled")
    assert output(cluster, base, table("d", ["doubled"], [("6", '"six"')], requires=["base"]), n=3) == "six"


@follows("gateway-service")
def test_decision_is_evaluated_by_its_latest_version_or_by_key(cluster):
    [first] = deployed(cluster.deploy(decisions(literal("d", "1"))), "decisionDefinition")
    latest = decide(cluster, literal("d", "2"))
    assert (latest["output"], latest["decisionDefinitionVersion"]) == ("2", 2)
    key = first["decisionDefinitionKey"]
    assert cluster.command("/decision-definitions/evaluation", decisionDefinitionKey=key)["output"] == "1"
    cluster.evaluate("unknown", status=404)


@follows("gateway-service")
def test_decision_that_does_not_parse_is_refused(cluster):
    cluster.deploy(decisions(table("d", ["n"], [("> >", "1")])), status=400)


@follows("business-rule-tasks")
def test_business_rule_task_stores_the_result(cluster):
    cluster.deploy(decisions(table("size_eu", ["n"], OVERLAPPING)))
    rule = business_rule_task("rule", '="size_" + region', "box", inputs={"n": "=order.n"})
    cluster.run(rule, region="eu", order={"n": 1}).completes().has(region="eu", order={"n": 1}, box=10)


@follows("business-rule-tasks")
def test_business_rule_task_maps_the_result(cluster):
    cluster.deploy(decisions(literal("d", "{a: 1, b: 2}")))
    cluster.run(business_rule_task("rule", "d", outputs={"b": "=result.b"})).completes().has(b=2)


@follows("business-rule-tasks")
def test_failed_decision_raises_an_incident_and_is_evaluated_again(cluster):
    cluster.deploy(decisions(table("d", ["n"], OVERLAPPING)))
    instance = cluster.run(business_rule_task("rule", "d"), n=9)
    instance.resolve(instance.incident("DECISION_EVALUATION_ERROR", "rule"), n=1).completes().has(n=1, result=10)


@follows("resource-deletion")
def test_missing_decision_raises_an_incident(cluster):
    instance = cluster.run(business_rule_task("rule", "d"))
    incident = instance.incident("CALLED_DECISION_ERROR", "rule")
    cluster.deploy(decisions(literal("d", "1")))
    instance.resolve(incident).completes()


@follows("choosing-the-resource-binding-type")
@pytest.mark.parametrize(("binding", "result"), [("latest", 2), ("deployment", 1)])
def test_binding_chooses_the_decisions_version(cluster, binding, result):
    cluster.deploy(process("p", business_rule_task("rule", "d", binding=binding)), decisions(literal("d", "1")))
    cluster.deploy(decisions(literal("d", "2")))
    cluster.start().completes().has(result=result)
