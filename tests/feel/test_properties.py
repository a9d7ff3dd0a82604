import json
import random
from contextlib import suppress
from datetime import datetime, timedelta
from fractions import Fraction

from hypothesis import given, settings
from hypothesis import strategies as st

from fastapi_zeebe._embedded.feel import FeelError, FeelSyntaxError, parse, to_json
from fastapi_zeebe._embedded.feel.functions.registry import BUILT_INS

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)

json_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(-1e15, 1e15) | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3),
    max_leaves=8,
)
amounts = st.decimals(-(10**9), 10**9, places=3)

SAMPLES = [
    *("null", "true", "0", "-1", "2", "1.5", "fraction", "10**40", "-(10**6000)", "10**-6000"),
    *('""', '"a"', '"("', '"$9"', '"😀"', '"Europe"', '"2024-01-01"', '"1e99999999999999999999"', '"[[1]"'),
    *("[]", "[1, fraction]", '["a", null]', "[[1], {a: 1}]", "[10**6000, 10**6000]", "{}", "{a: {b: 1}}"),
    *('@"0001-01-01"', '@"9999-12-31T23:59:59@Asia/Tokyo"', '@"0001-01-01T00:00:00+18:00"', '@"2024-01-01T00:00:00"'),
    *('@"10:00:00"', '@"10:00:00@Europe/Paris"', '@"P999999999D"', '@"-PT1S"', '@"P0D"', '@"P99999999Y"', '@"P0M"'),
    *("(function(a, b) a < b)", "(function() 1)"),
]


def evaluate(source, **variables):
    return parse(source).evaluate(variables)


def assert_gives_json_or_a_feel_error(source):
    with suppress(FeelError):
        result = to_json(evaluate(source, fraction=0.25, a=[{"a": 1}]))
        assert json.loads(json.dumps(result, allow_nan=False)) == result, source


def test_no_arguments_crash_a_built_in_function():
    draw = random.Random(1)
    arguments = [*SAMPLES, "[1..2]", '["a"..null)', '(@"P1D"..@"P2D")']
    for name, overloads in BUILT_INS.items():
        for _ in range(30):
            count = len(draw.choice(overloads).parameters)
            assert_gives_json_or_a_feel_error(f"{name}({', '.join(draw.choices(arguments, k=count))})")


def test_no_operands_crash_an_operator():
    draw = random.Random(2)
    shapes = ["{} + {}", "{} - {}", "{} * {}", "{} / {}", "{} ** {}", "{} = {}", "{} < {}", "{} in {}", "({})[{}]"]
    shapes += ["-{}.year", "{} in [{}..{}]", "some i in {}..{} satisfies true"]
    for _ in range(2000):
        assert_gives_json_or_a_feel_error(draw.choice(shapes).format(*draw.choices(SAMPLES, k=3)))


def test_any_text_parses_or_is_a_syntax_error():
    draw = random.Random(3)
    words = 'a 1 ( ) [ ] { } , : . .. - + < = ? @ "s" ` in if then else for some return satisfies function and not'
    parsed = 0
    for _ in range(5000):
        with suppress(FeelSyntaxError):
            assert_gives_json_or_a_feel_error(" ".join(draw.choices(words.split(), k=draw.randint(1, 6))))
            parsed += 1
    assert parsed > 100


@seeded
@given(json_values)
def test_json_comes_back_unchanged(value):
    assert to_json(evaluate("x", x=value)) == value
    assert evaluate("from json(to json(x)) = x", x=value) is True


@seeded
@given(amounts, amounts, amounts)
def test_arithmetic_on_json_numbers_is_exact(a, b, c):
    result = evaluate("a + b * c - a", a=float(a), b=float(b), c=float(c))
    assert Fraction(result) == Fraction(b) * Fraction(c)


@seeded
@given(st.lists(st.integers(-5, 5)))
def test_list_functions_agree_with_python(xs):
    assert evaluate("sort(xs, function(a, b) a < b)", xs=xs) == sorted(xs)
    assert evaluate("distinct values(xs)", xs=xs) == list(dict.fromkeys(xs))
    assert evaluate("xs[item > 0]", xs=xs) == [x for x in xs if x > 0]
    assert evaluate("flatten(partition(xs, 3))", xs=xs) == xs


@seeded
@given(
    st.datetimes(datetime(1980, 1, 1), datetime(2100, 1, 1)),
    st.sampled_from(["", "Z", "-03:30", "@Europe/Berlin", "@Australia/Lord_Howe"]),
    st.timedeltas(timedelta(days=-999), timedelta(days=999)),
)
def test_moments_and_durations_survive_arithmetic_and_storage(local, zone, span):
    moment = evaluate("date and time(text)", text=local.isoformat() + zone)
    assert evaluate("moment + span - moment", moment=moment, span=span) == span
    assert evaluate("date and time(stored) - moment", stored=to_json(moment), moment=moment) == timedelta()
    assert abs(evaluate("duration(stored)", stored=to_json(span)) - span) < timedelta(seconds=1)
