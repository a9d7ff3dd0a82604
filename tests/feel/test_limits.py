import pytest

from fastapi_zeebe._embedded.feel import FeelError, FeelSyntaxError, parse, to_json


def doubled(seed, twice, result="v60"):
    steps = ", ".join(f"v{n + 1}: {twice.replace('@', f'v{n}')}" for n in range(60))
    return f"{{v0: {seed}, {steps}, result: {result}}}.result"


@pytest.mark.parametrize(
    "source",
    [
        "1" + " + 1" * 30_000,
        "[" * 5000 + "]" * 5000,
        "-" * 5000 + "1",
        "a" + ".b" * 5000,
        "{a:" * 500 + "1" + "}" * 500,
    ],
    ids=["length", "lists", "signs", "paths", "contexts"],
)
def test_too_long_or_too_deep_is_refused(source):
    with pytest.raises(FeelSyntaxError, match="limit of 100"):
        parse(source)


def test_long_chains_are_not_deep():
    assert parse("0" + " + 1" * 3000).evaluate({}) == 3000
    assert parse("".join(f"if x = {n} then {n} else " for n in range(500)) + "null").evaluate({"x": 499}) == 499


def test_nesting_up_to_the_limit_works():
    assert parse("abs(" * 99 + "1" + ")" * 99).evaluate({}) == 1


RUNAWAYS = {
    "range": "for i in 1..10**12 return i",
    "nested loops": "for i in 1..100000 return some j in 1..100000 satisfies true",
    "recursion": "{f: function(g) g(g), r: f(f)}.r",
    "recursion with nesting": "{f: function(g) " + "[" * 90 + "g(g)" + "]" * 90 + ", r: f(f)}.r",
    "string": doubled('"x"', "@ + @"),
    "joined string": doubled('"xx"', 'string join(split(@, ""), @)'),
    "replaced string": doubled('"xx"', 'replace(@, ".", @)'),
    "list": doubled("[1]", "concatenate(@, @)"),
    "shared lists": doubled("[1]", "[@, @]"),
    "shared lists compared": doubled("[1]", "[@, @]", "v60 = v60"),
    "shared lists as text": doubled("[1]", "[@, @]", "string(v60)"),
    "shared lists by path": doubled("[1]", "[@, @]", "v60.a"),
    "deep value": "(for i in 1..1000 return [partial[-1]])[-1]",
    "backtracking": 'matches("' + "a" * 60 + '!", "^(a|aa)+\\1$")',
    "expanding pattern": 'matches("a", "((a{1000}){1000}){1000}")',
}


@pytest.mark.parametrize("name", RUNAWAYS)
def test_a_runaway_evaluation_ends_in_an_error(name):
    with pytest.raises(FeelError, match="limit of"):
        to_json(parse(RUNAWAYS[name]).evaluate({}))


def test_slow_steps_meet_the_time_limit(monkeypatch):
    monkeypatch.setattr("fastapi_zeebe._embedded.feel.run.MAX_SECONDS", 0.05)
    with pytest.raises(FeelError, match="seconds"):
        parse("for x in xs return sum(xs)").evaluate({"xs": list(range(50_000))})


def test_warnings_are_bounded():
    warnings = []
    parse("[" + ", ".join(f"missing{n}" for n in range(100)) + "]").evaluate({}, warnings=warnings)
    assert len(warnings) == 20
