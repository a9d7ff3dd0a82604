import copy
import decimal
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from decimal import Decimal

import pytest

from fastapi_zeebe._embedded.feel import FeelError, FeelSyntaxError, parse, parse_unary_tests, to_json, type_name
from fastapi_zeebe._embedded.feel.functions.registry import BUILT_INS
from tests.support.needs import ROOT

VARIABLES = {
    "price": 0.1,
    "order": {"id": "A1", "lines": [{"sku": "a", "count": 2, "each": 1.1}, {"sku": "b", "count": 1, "each": 2.2}]},
    "first name": "Ada",
    "if": 1,
    "some": 2,
    "index": 2,
    "orders": 3,
    "größe": 4,
}

RESULTS = [
    # Numbers
    ("price + 0.2 = 0.3", True),
    ("price in [0.1, 0.2]", True),
    ("sum(order.lines.each)", 3.3),
    ("string(1 / 3)", "0." + "3" * 34),
    ("string(1.10 + 1)", "2.10"),
    ("string(-0.0)", "0.0"),
    ("-2 ** 2", 4),
    ("2 ** 3 ** 2", 64),
    ("0 ** 0", 1),
    ("[1 / 0, 0 ** -1, 10 ** 7000, (-8) ** 0.5, log(0), exp(1000), stddev(1)]", [None] * 7),
    ("[modulo(-7, 2), modulo(7, -2), decimal(2.5, 0), floor(-1.56, 1), decimal(150, -2)]", [1, -1, 2, -1.6, 200]),
    # Names
    ("`first name`", "Ada"),
    ("if + some + index + orders + größe", 12),
    ("if if = 1 then some else 0", 2),
    ('{a b: 1, c-d: 2, "e": `a b` + `c-d`}.e', 3),
    ('{🐎: "😀"}.`🐎`', "😀"),
    ("1 /* one */ + // two\r\n 2", 3),
    ("\ufeff1\u00a0+ 1", 2),
    # Null rules
    ("[missing = null, missing.deeper = null, missing > 1, missing + 1, 1 = true]", [True, True, None, None, None]),
    ("[null and false, null and true, null or true, not(null)]", [False, None, True, None]),
    ("if missing then 1 else 2", 2),
    ("[[1] = [true], list contains([1], true), distinct values([1, true, 1.0])]", [False, False, [1, True]]),
    # Lists
    ("order.lines[count > 1].sku", ["a"]),
    ("order.lines[count(order.lines) = count].sku", ["a"]),
    ("[order.lines[index].sku, order.lines[-1].sku, order.lines[0], order.lines[3]]", ["b", "b", None, None]),
    ("order.lines[count(order.lines)].sku", "b"),
    ("{a: for x in [1, 2], y in 4..3 return x * y, b: 1}.a", [4, 3, 8, 6]),
    ("for x in [5, 6] return count(partial)", [0, 1]),
    ("[some x in [] satisfies true, every x in [] satisfies false, every x in 1 satisfies true]", [False, True, None]),
    ("[remove([1, 2, 3], -1), sublist([1, 2, 3], -2, 1), insert before([1], 5, 2)]", [[1, 2], [2], [1, 2]]),
    ("sort(order.lines, function(a, b) a.each > b.each).sku", ["b", "a"]),
    # Tests and ranges
    ("[1 in ]1..2], 2 in [1..2[, 2 in (1..2], 2 in [1..[2][1]]]", [False, False, True, True]),
    ("5 in (< 3, > 4) and 5 in > 4 and 5 in [5..6] and 5 between 1 and 9", True),
    ("[before([1..5[, 5), before(point: 1, range: (1..2)), meets([1..2), [2..3])]", [True, True, False]),
    # Functions
    ("{minus: function(left side, right) `left side` - right, r: minus(right: 1, left side: 3)}.r", 2),
    ("{tools: {twice: function(x) 2 * x}, r: tools.twice(4)}.r", 8),
    ("(for i in 1..2 return {f: function() i})[1].f()", 1),
    ("{f: function(n) f(n), r: f(1)}.r", None),
    ('substring(length: 2, string: "abcd", start position: 2)', "bc"),
    ('fromAi(value: order.id, type: "string")', "A1"),
    ('context put(order, ["a", "b"], 1).a', {"b": 1}),
    ('to json({a: 0.10, b: [@"P1D", null, "é\\""]})', '{"a":0.10,"b":["PT24H",null,"é\\""]}'),
    ('[from json("NaN"), number("NaN"), number("1_0"), number("1.000,5", ".", ",")]', [None, None, None, 1000.5]),
    # Strings and Java's patterns
    (r'"a\nb\\n\d"', "a\nb\\n\\d"),
    ('[string length("😀"), substring("ab", 5)]', [2, None]),
    (r'replace("ab", "(?<x>a)(c)?", "${x}$2$10\$")', "aa0$b"),
    (r'[matches("٣", "\d"), matches("é", "\p{L}"), matches("é", "\p{Alpha}")]', [False, True, False]),
    (r'[matches("a.b", "^\Qa.b\E\z"), matches("a", "[a-z&&[^a]]"), matches("a", "(")]', [True, False, None]),
    (r'[matches("a-b", "^[\w-]+$"), matches("a.b", "^[\w-.]+$"), matches("A", "a", "i")]', [True, True, True]),
    (r'[matches("+", "[+--]"), matches("|", "[a||b]"), matches("~", "[a~~b]")]', [True, True, True]),
    ('[split("ab", ""), split("a,b", "(,)"), split("", ",")]', [["a", "b", ""], ["a", "b"], [""]]),
    # Time
    ('@"2024-01-31" + @"P1M"', "2024-02-29"),
    ('@"2024-03-01" - @"PT1H"', "2024-02-29"),
    ('@"2024-03-30T12:00:00@Europe/Berlin" + @"P1D"', "2024-03-31T13:00:00+02:00"),
    ('@"2024-03-31T12:00:00@Europe/Berlin" - @"2024-03-30T12:00:00@Europe/Berlin"', "PT23H"),
    ('@"2024-03-31T02:30:00@Europe/Berlin"', "2024-03-31T03:30:00+02:00"),
    ('@"2024-10-27T02:30:00+01:00[Europe/Berlin]"', "2024-10-27T02:30:00+01:00"),
    ('@"2024-01-01T10:00:00+01:00" = @"2024-01-01T09:00:00Z"', False),
    ('@"2024-01-01T10:00:00" < @"2024-01-02T10:00:00Z"', None),
    ('[@"23:30:00.50" + @"PT1H", -1 * @"PT1M0.5S", @"P14M", @"P0Y"]', ["00:30:00.500", "-PT1M", "P1Y2M", "P0Y"]),
    ('[date("2023-02-29"), date("20230101"), duration("P1Y1D"), duration("P"), @"9999-12-31" + @"P1D"]', [None] * 5),
    ('[date and time(now(), "Nowhere/City"), date and time(now(), "../zone")]', [None, None]),
    ('[@"PT36H" / @"P1D", @"PT1H" * 1.5]', [1, "PT1H"]),
    ('years and months duration(@"2024-03-15", @"2023-01-20")', "-P1Y1M"),
    ('to json([@"P2D", @"2024-01-01T10:00:00@Europe/Berlin"])', '["PT48H","2024-01-01T10:00:00+01:00[Europe/Berlin]"]'),
    ('date and time("2030-12-31T24:00:00Z")', "2031-01-01T00:00:00Z"),
    ('[date and time("2030-01-01T10:00:00+01:00@Europe/Paris"), time("10:00:00Z@UTC")]', [None, None]),
    ('[cycle(3, @"PT1H"), cycle(@"P1M")]', ["R3/PT1H", "R/P1M"]),
    ("[now(), today()]", ["2030-05-06T07:08:00Z", "2030-05-06"]),
]


@pytest.mark.parametrize(("source", "expected"), RESULTS)
def test_result(source, expected):
    variables = copy.deepcopy(VARIABLES)
    result = parse(source).evaluate(variables, now=datetime(2030, 5, 6, 7, 8, tzinfo=UTC))
    assert repr(to_json(result)) == repr(expected)
    assert variables == VARIABLES


@pytest.mark.parametrize(
    ("cell", "matching", "other"),
    [
        ("< 10, > 50", 51, 10),
        ("[1..5[", 1, 5),
        ('"a", "b"', "b", "c"),
        ('not("a", "b")', "c", "a"),
        ("not(< 3, [5..6])", 4, 5),
        ("not(null)", 0, None),
        ("null", None, 0),
        ("false", False, True),
        ("true", True, False),
        ("order.lines.sku", "a", "z"),
        ("> price", 0.2, 0.1),
        ('starts with(?, "A")', "A1", "B1"),
        ("? > 1 and ? < 3", 2, 3),
        ("< 10", 9, "nine"),
    ],
)
def test_unary_tests(cell, matching, other):
    tests = parse_unary_tests(cell)
    assert tests.test(matching, VARIABLES) is True
    assert tests.test(other, VARIABLES) is not True


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("", "unexpected end"),
        ("a == 1", "unexpected '= 1' at line 1, column 4"),
        ("1 +\n* 2", "line 2, column 1"),
        ("first name", "unexpected 'name'"),
        ("'single'", "column 1"),
        ('"open', "column 1"),
        ("1 /* open", "never closed"),
        ("1, 2", "unexpected ','"),
        ("if a then b", "unexpected end"),
        ("for x in y satisfies x", "takes 'return'"),
        ("some x in y return x", "takes 'satisfies'"),
        ("f(a: 1, 2)", "unexpected '2"),
    ],
)
def test_syntax_errors_say_where(source, message):
    with pytest.raises(FeelSyntaxError, match=message):
        parse(source)


def test_names_are_the_free_variables():
    expression = parse("{a: b.c, d: for x in a return f(x, e, partial), g: h[item > i], j: function(k) k + l}")
    assert expression.names == {"b", "e", "h", "i", "l"}
    assert expression.filter_names == {"i"}
    assert parse("{a: a}").names == {"a"}


def test_warnings_name_the_cause_and_no_value():
    warnings = []
    source = "[missing, s + 1, s < 1, s.part, c.other, number(s), date(s), abs(s), matches(s, s), nothing(s)]"
    assert parse(source).evaluate({"s": "secret(", "c": {"secret": 1}}, warnings=warnings) == [None] * 10
    assert len(warnings) == 10
    assert warnings[0] == "[NO_VARIABLE_FOUND] No variable found with name 'missing'"
    assert "secret" not in str(warnings)


def test_a_filter_on_a_field_warns_of_nothing():
    warnings = []
    assert parse("xs[paid].id").evaluate({"xs": [{"id": 1, "paid": True}]}, warnings=warnings) == [1]
    assert warnings == []


def test_a_failed_assertion_is_an_error_wherever_it_stands():
    with pytest.raises(FeelError, match="no id"):
        parse('get or else(assert(id, id != null, "no id"), 1)').evaluate({})


def test_variables_are_read_in_place():
    large = list(range(1000))

    class Chain(Mapping):
        __iter__ = __len__ = None

        def __getitem__(self, name):
            return {"large": large}[name]

    assert parse("large").evaluate(Chain()) is large


def test_the_apps_decimal_context_changes_nothing():
    with decimal.localcontext(prec=2, traps=[decimal.Inexact, decimal.FloatOperation]):
        assert parse("-price * 12345 + 1 / 8").evaluate(VARIABLES) == Decimal("-1234.375")
        assert to_json(parse("[price, time(1, 2, 3.125)]").evaluate(VARIABLES)) == [0.1, "01:02:03.125"]


def test_type_names():
    values = parse('[null, true, 1, "", [], {}, today(), now(), @"P1D", @"P1Y", @"10:00:00"]').evaluate({})
    assert " ".join(map(type_name, values)) == (
        "NULL BOOLEAN NUMBER STRING ARRAY OBJECT DATE DATE_TIME DURATION PERIOD UNKNOWN"
    )


def manual_section(heading):
    manual = (ROOT / "docs/reference/feel.md").read_text("utf-8")
    return manual.partition(heading)[2].partition("\n#")[0]


def test_the_manual_lists_exactly_the_built_in_functions():
    assert set(re.findall("`(.+?)`", manual_section("### Built-in functions"))) == set(BUILT_INS)


def test_the_manuals_surprises_hold():
    rows = re.findall(r"^\| `(.+?)` \| `(.+?)` \|", manual_section("### Camunda's surprises"), re.MULTILINE)
    assert rows
    for source, result in rows:
        assert repr(parse(source).evaluate({})) == repr(parse(result).evaluate({})), source
