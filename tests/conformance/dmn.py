"""Builds DMN files."""

from xml.etree.ElementTree import tostring

from tests.support.bpmn import xml


def decisions(*each):
    names = {"xmlns": "https://www.omg.org/spec/DMN/20191111/MODEL/", "namespace": "http://camunda.org/schema/1.0/dmn"}
    return tostring(xml("definitions", *each, id="graph", name="Graph", **names), encoding="unicode")


def _text(tag, text, **attributes):
    return xml(tag, xml("text", text=text), **attributes)


def _decision(id, requires, *logic, variable=None):
    needs = [xml("informationRequirement", xml("requiredDecision", href=f"#{other}")) for other in requires]
    return xml("decision", variable, *needs, *logic, id=id, name=id.title())


def table(id, inputs, rules, *, outputs=("out",), policy=None, aggregation=None, ranking=None, requires=()):
    """A rule is its input entries and then its output entries. `ranking` lists the output values, highest first."""
    columns = [xml("input", _text("inputExpression", text), id=f"{id}-in-{n}") for n, text in enumerate(inputs)]
    for name in outputs:
        values = _text("outputValues", ranking) if ranking else None
        columns.append(xml("output", values, id=f"{id}-{name}", name=name))
    tags = ["inputEntry"] * len(inputs) + ["outputEntry"] * len(outputs)
    rows = [xml("rule", *map(_text, tags, rule), id=f"{id}-rule-{n}") for n, rule in enumerate(rules, 1)]
    logic = xml("decisionTable", *columns, *rows, id=f"{id}-table", hitPolicy=policy, aggregation=aggregation)
    return _decision(id, requires, logic)


def literal(id, expression, *, variable=None, requires=()):
    result = xml("variable", name=variable or id)
    return _decision(id, requires, _text("literalExpression", expression), variable=result)
