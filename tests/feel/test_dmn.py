import codecs
import random
import re
from datetime import UTC, datetime
from xml.sax.saxutils import escape

import pytest

from fastapi_zeebe._embedded.dmn import EvaluatedValue, MatchedRule, read_dmn
from fastapi_zeebe._embedded.feel import DmnError

DMN_1_3 = "https://www.omg.org/spec/DMN/20191111/MODEL/"


def dmn(*elements):
    body = "\n".join(elements)
    return f'<definitions xmlns="{DMN_1_3}" id="graph" name="Graph" namespace="shop">\n{body}</definitions>'.encode()


def text(tag, source):
    return f"<{tag}><text>{escape(source)}</text></{tag}>"


def literal(source):
    return text("literalExpression", source)


def decision(id, logic, requires=(), knows=()):
    needs = [f'<informationRequirement><requiredDecision href="#{r}"/></informationRequirement>' for r in requires]
    needs += [f'<knowledgeRequirement><requiredKnowledge href="#{r}"/></knowledgeRequirement>' for r in knows]
    return f'<decision id="{id}" name="{id.title()}">{"".join(needs)}{logic}</decision>'


def table(attributes, *rows, outputs='<output id="out" name="result"/>'):
    rules = "".join(
        f'<rule id="rule{index}">{text("inputEntry", test)}{"".join(text("outputEntry", r) for r in results)}</rule>'
        for index, (test, *results) in enumerate(rows, 1)
    )
    column = f'<input id="in" label="X">{text("inputExpression", "x")}</input>'
    return f'<decisionTable id="table" {attributes}>{column}{outputs}{rules}</decisionTable>'


def evaluate(logic, **variables):
    return read_dmn(dmn(decision("main", logic))).evaluate("main", variables)


ROWS = ("> 0", "10"), ("> 1", "10"), ("> 2", "0.5"), ("> 3", "30")
RANKED = f'<output name="result">{text("outputValues", "30, 0.5, 10")}</output>'


@pytest.mark.parametrize(
    ("attributes", "x", "expected"),
    [
        ("", 1, 10),
        ('hitPolicy="UNIQUE"', 0, None),
        ('hitPolicy="ANY"', 2, 10),
        ('hitPolicy="FIRST"', 4, 10),
        ('hitPolicy="PRIORITY"', 3, 0.5),
        ('hitPolicy="RULE ORDER"', 4, [10, 10, 0.5, 30]),
        ('hitPolicy="OUTPUT ORDER"', 4, [30, 0.5, 10, 10]),
        ('hitPolicy="COLLECT"', 1, [10]),
        ('hitPolicy="COLLECT"', 0, None),
        ('hitPolicy="COLLECT" aggregation="SUM"', 4, 50.5),
        ('hitPolicy="COLLECT" aggregation="MIN"', 4, 0.5),
        ('hitPolicy="COLLECT" aggregation="MAX"', 4, 30),
        ('hitPolicy="COLLECT" aggregation="COUNT"', 4, 4),
        ('hitPolicy="COLLECT" aggregation="COUNT"', "not a number", None),
    ],
)
def test_hit_policies(attributes, x, expected):
    result = evaluate(table(attributes, *ROWS, outputs=RANKED), x=x)
    assert (result.output, result.failure) == (expected, None)


@pytest.mark.parametrize(
    ("logic", "message"),
    [
        (table("", ("-", "x"), ("", "x")), "UNIQUE hit policy. Matched rules: 'rule1', 'rule2'"),
        (table('hitPolicy="ANY"', ("-", "x"), ("-", "1")), "ANY hit policy"),
        (table('hitPolicy="COLLECT" aggregation="SUM"', ("-", "x")), "Expected number but found string"),
        ('<variable name="v" typeRef="number"/>' + literal("x"), "expected 'number' but found string"),
        (literal('assert(x, false, "no good")'), "no good"),
        (literal("for i in 1..10**9 return i"), "limit of"),
    ],
)
def test_a_failure_names_the_required_decision_and_no_value(logic, message):
    graph = read_dmn(dmn(decision("main", literal("1"), requires=["part"]), decision("part", logic)))
    result = graph.evaluate("main", {"x": "secret"})
    assert result.failure.startswith("Expected to evaluate decision 'main', but ")
    assert message in result.failure
    assert "secret" not in result.failure
    assert (result.output, result.failed_decision_id) == (None, "part")


def test_an_unknown_decision_fails():
    assert "no decision found" in read_dmn(dmn(decision("main", literal("1")))).evaluate("other", {}).failure


def test_the_report_has_inputs_and_matched_rules():
    outputs = '<output id="o1" name="fee"/><output id="o2" name="due" label="Due"/>'
    result = evaluate(table("", ("< 1", "0", "null"), (">= 1", "x * 0.1", '@"2030-01-01"'), outputs=outputs), x=3)
    [report] = result.evaluated
    assert result.output == report.output == {"fee": 0.3, "due": "2030-01-01"}
    assert (report.id, report.name, report.kind) == ("main", "Main", "DECISION_TABLE")
    assert report.inputs == [EvaluatedValue("in", "X", 3)]
    assert report.matched_rules == [
        MatchedRule("rule2", 2, [EvaluatedValue("o1", "fee", 0.3), EvaluatedValue("o2", "Due", "2030-01-01")])
    ]


def test_the_default_output_stands_in_when_no_rule_matches():
    assert (
        evaluate(table("", ("1", "1"), outputs=f"<output>{text('defaultOutputEntry', '7')}</output>"), x=2).output == 7
    )


def test_priorities_may_hold_commas():
    outputs = "<output>" + text("outputValues", '"a, b", "c"') + "</output>"
    assert evaluate(table('hitPolicy="PRIORITY"', ("-", '"c"'), ("-", '"a, b"'), outputs=outputs)).output == "a, b"


def test_required_decisions_run_once_and_keep_their_types():
    graph = read_dmn(
        dmn(
            decision("main", literal("[next.day, right, base]"), requires=["left", "right"]),
            decision("left", '<variable name="next"/>' + literal('base + @"P1D"'), requires=["base"]),
            decision("right", literal("base.year"), requires=["base"]),
            decision("base", literal("today()")),
        )
    )
    result = graph.evaluate("main", {}, now=datetime(2030, 1, 1, tzinfo=UTC))
    assert result.output == [2, 2030, None]
    assert [report.id for report in result.evaluated] == ["base", "left", "right", "main"]


def test_a_long_chain_of_decisions():
    chain = [decision(f"d{n}", literal(f"d{n - 1} + 1"), requires=[f"d{n - 1}"]) for n in range(1, 1200)]
    assert read_dmn(dmn(decision("d0", literal("0")), *chain)).evaluate("d1199", {}).output == 1199


def test_business_knowledge_and_boxed_expressions():
    knowledge = f"""<businessKnowledgeModel id="k" name="fee"><encapsulatedLogic>
        <formalParameter name="x" typeRef="number"/>{table("", ("> 0", "x * 2"))}
    </encapsulatedLogic></businessKnowledgeModel>"""
    entries = {
        "called": literal('[fee(2), fee("two")]'),
        "invoked": f'<invocation>{literal("fee")}<binding><parameter name="x"/>{literal("3")}</binding></invocation>',
        "listed": f"<list>{literal('invoked + 1')}</list>",
        "rows": f'<relation><column name="a"/><row>{literal("1")}</row></relation>',
        "result": f"""<context><contextEntry><variable name="f"/>
            <functionDefinition><formalParameter name="n"/>{literal("n + 1")}</functionDefinition>
        </contextEntry><contextEntry>{literal("f(8)")}</contextEntry></context>""",
    }
    logic = "".join(f'<contextEntry><variable name="{name}"/>{box}</contextEntry>' for name, box in entries.items())
    result = read_dmn(dmn(decision("main", f"<context>{logic}</context>", knows=["k"]), knowledge)).evaluate("main", {})
    assert result.output == {"called": [4, None], "invoked": 6, "listed": [7], "rows": [{"a": 1}], "result": 9}


CLEAN = dmn(decision("main", table("", ('"é"', "1 +\n1"))))


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.decode().encode("utf-16"),
        b'<?xml version="1.0" encoding="ISO-8859-1"?>' + CLEAN.decode().encode("latin-1"),
        re.sub(rb"<(/?)", rb"<\1dmn:", CLEAN).replace(b"xmlns=", b"xmlns:dmn="),
        *(
            CLEAN.replace(DMN_1_3.encode(), namespace)
            for namespace in (
                b"http://www.omg.org/spec/DMN/20151101/dmn.xsd",
                b"http://www.omg.org/spec/DMN/20180521/MODEL/",
                b"https://www.omg.org/spec/DMN/20211108/MODEL/",
                b"https://www.omg.org/spec/DMN/20230324/MODEL/",
            )
        ),
    ],
    ids=["BOM and CRLF", "UTF-16", "Latin-1", "prefix", "1.1", "1.2", "1.4", "1.5"],
)
def test_files_load_alike_however_they_were_saved(content):
    graph = read_dmn(content)
    assert (graph.id, graph.name, graph.namespace) == ("graph", "Graph", "shop")
    assert graph.evaluate("main", {"x": "é"}).output == 2


REFUSED = {
    "not well-formed": b"<definitions",
    "not DMN": b"<definitions/>",
    "entities": b'<!DOCTYPE d [<!ENTITY e "x">]>' + CLEAN,
    "limit of 4": CLEAN + b" " * 2**22,
    "decision 'a', list: .* limit of 100": dmn(decision("a", "<list>" * 2000 + "</list>" * 2000)),
    "decision 'a': expected one decision table": dmn(decision("a", "")),
    "decision 'a', conditional": dmn(decision("a", "<conditional/>")),
    "decision 'a': it requires the decision 'b'": dmn(decision("a", literal("1"), requires=["b"])),
    "Cyclic.*'a'": dmn(decision("a", literal("1"), ["b"]), decision("b", literal("1"), ["a"])),
    "'a' is used twice": dmn(decision("a", literal("1")), decision("a", literal("1"))),
    "decisionTable 'table': the hit policy 'LAST'": dmn(decision("a", table('hitPolicy="LAST"'))),
    "rule 'rule1': expected 1 input and 1 output": dmn(decision("a", table("", ("-", "1", "2")))),
    "inputEntry 'cell': failed to parse": CLEAN.replace(b"<inputEntry><text>", b'<inputEntry id="cell"><text>== '),
    "must not be empty": dmn(decision("a", table("", ("-", "")))),
    "'juel' is not supported": CLEAN.replace(b"<outputEntry>", b'<outputEntry expressionLanguage="juel">'),
    "output 'o': it has no name": dmn(decision("a", table("", outputs='<output id="o"/><output name="b"/>'))),
    "compound output": dmn(decision("a", table('hitPolicy="COLLECT" aggregation="SUM"', outputs=RANKED * 2))),
    "has the name 'f'": dmn(decision("a", f"<invocation>{literal('f')}</invocation>")),
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_file_is_refused_with_its_cause(message):
    with pytest.raises(DmnError, match=message):
        read_dmn(REFUSED[message])


def test_random_tables_match_the_rules_that_a_plain_search_finds():
    draw = random.Random(1)
    for _ in range(50):
        bounds = [sorted(draw.choices(range(10), k=2)) for _ in range(6)]
        rows = [(f"[{low}..{high})", str(index)) for index, (low, high) in enumerate(bounds)]
        x = draw.randrange(10)
        expected = [index for index, (low, high) in enumerate(bounds) if low <= x < high]
        assert evaluate(table('hitPolicy="COLLECT"', *rows), x=x).output == (expected or None)
