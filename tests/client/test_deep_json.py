import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fastapi_zeebe._client.http.deep_json import loads_deep

DEPTH = 1_500
TEXT = st.text('[]{}",:\\aé')
VALUES = st.recursive(st.none() | st.integers() | TEXT, lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner))


def buried(text):
    return ('[{"a": ' * (DEPTH // 2) + text + "}]" * (DEPTH // 2)).encode()


@settings(derandomize=True, max_examples=30, deadline=None)
@given(VALUES)
def test_deep_value_is_read_as_a_shallow_one_is(value):
    found = loads_deep(buried(json.dumps(value)))
    for _ in range(DEPTH // 2):
        [level] = found
        found = level["a"]
    assert found == value


def test_recursion_limit_is_left_alone(monkeypatch):
    monkeypatch.delattr(sys, "setrecursionlimit")
    assert loads_deep(buried("1"))


@pytest.mark.parametrize(
    "body",
    [buried("[1,]"), buried("[1}"), buried("1")[:-1], buried("1") + b"]", buried("1") * 2, b"[" * 10**6],
    ids=len,
)
def test_what_is_not_json_is_refused(body):
    with pytest.raises(ValueError, match=r"\w"):
        loads_deep(body)
