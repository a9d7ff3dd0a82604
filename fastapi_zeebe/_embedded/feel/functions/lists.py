"""Functions on lists."""

import math
import statistics
from collections import Counter
from decimal import Decimal
from functools import cmp_to_key, reduce
from typing import Any

from fastapi_zeebe._embedded.feel.errors import MAX_VALUE_SIZE, Failure, FeelError, check_string_length
from fastapi_zeebe._embedded.feel.functions.numbers import as_double
from fastapi_zeebe._embedded.feel.functions.registry import built_in
from fastapi_zeebe._embedded.feel.operators import decide, expect
from fastapi_zeebe._embedded.feel.values import DECIMAL128, Function, check_size, contains, identities, order_keys

built_in("list contains(list: list, element: any)")(contains)
built_in("count(list: list)")(len)


def _index(items: list[Any], position: int) -> int:
    if position == 0:
        raise Failure("The position must be a non-zero number")
    return position - 1 if position > 0 else len(items) + position


@built_in("is empty(list: list)")
def _is_empty(items: list[Any]) -> bool:
    return not items


@built_in("min(list: list...)")
def _min(items: list[Any]) -> Any:
    return items[(keys := order_keys(items)).index(min(keys))] if items else None


@built_in("max(list: list...)")
def _max(items: list[Any]) -> Any:
    return items[(keys := order_keys(items)).index(max(keys))] if items else None


@built_in("sum(list: numbers...)")
def _sum(numbers: list[Decimal]) -> Decimal | None:
    return reduce(DECIMAL128.add, numbers) if numbers else None


@built_in("product(list: numbers...)")
def _product(numbers: list[Decimal]) -> Decimal | None:
    return reduce(DECIMAL128.multiply, numbers) if numbers else None


@built_in("mean(list: numbers...)")
def _mean(numbers: list[Decimal]) -> Decimal | None:
    return DECIMAL128.divide(reduce(DECIMAL128.add, numbers), len(numbers)) if numbers else None


@built_in("median(list: numbers...)")
def _median(numbers: list[Decimal]) -> Decimal | None:
    return _mean(sorted(numbers)[(len(numbers) - 1) // 2 : len(numbers) // 2 + 1])


@built_in("stddev(list: numbers...)")
def _stddev(numbers: list[Decimal]) -> Decimal | None:
    mean = _mean(numbers)
    if mean is None:
        return None
    squares = reduce(DECIMAL128.add, [DECIMAL128.power(DECIMAL128.subtract(number, mean), 2) for number in numbers])
    return as_double(math.sqrt, DECIMAL128.divide(squares, len(numbers) - 1))


@built_in("mode(list: numbers...)")
def _mode(numbers: list[Decimal]) -> list[Decimal]:
    return sorted(statistics.multimode(numbers))


@built_in("all/and(list: list...)")
def _all(items: list[Any]) -> bool | None:
    return decide(items, False)


@built_in("any/or(list: list...)")
def _any(items: list[Any]) -> bool | None:
    return decide(items, True)


@built_in("sublist(list: list, start position/start: int, length?: int)")
def _sublist(items: list[Any], position: int, length: int | None = None) -> list[Any]:
    start = _index(items, position)
    return items[max(start, 0) : None if length is None else max(start + length, 0)]


@built_in("append(list: list, items: list...)")
def _append(items: list[Any], more: list[Any]) -> list[Any]:
    return items + more


@built_in("concatenate(lists: list...)")
def _concatenate(lists: list[Any]) -> list[Any]:
    joined: list[Any] = []
    for part in lists:
        joined += part if type(part) is list else [part]
        if len(joined) > MAX_VALUE_SIZE:
            raise FeelError(f"A list has more than the limit of {MAX_VALUE_SIZE:,} items")
    return joined


@built_in("insert before(list: list, position: int, newItem: any)")
def _insert_before(items: list[Any], position: int, item: Any) -> list[Any]:
    index = max(_index(items, position), 0)
    return [*items[:index], item, *items[index:]]


@built_in("remove(list: list, position: int)")
def _remove(items: list[Any], position: int) -> list[Any]:
    index = _index(items, position)
    return items if index < 0 else items[:index] + items[index + 1 :]


@built_in("reverse(list: list)")
def _reverse(items: list[Any]) -> list[Any]:
    return items[::-1]


@built_in("index of(list: list, match: any)")
def _index_of(items: list[Any], match: Any) -> list[int]:
    wanted, *keys = identities([match, *items])
    return [position for position, key in enumerate(keys, 1) if key == wanted]


@built_in("union(lists/list: list...)")
def _union(lists: list[Any]) -> list[Any]:
    return _distinct_values(_concatenate(lists))


def _occurring(items: list[Any], at_least: int) -> list[Any]:
    keys = identities(items)
    counts = Counter(keys)
    return [item for key, item in zip(keys, items, strict=True) if counts.pop(key, 0) >= at_least]


@built_in("distinct values(list: list)")
def _distinct_values(items: list[Any]) -> list[Any]:
    return _occurring(items, at_least=1)


@built_in("duplicate values(list: list)")
def _duplicate_values(items: list[Any]) -> list[Any]:
    return _occurring(items, at_least=2)


@built_in("flatten(list: list)")
def _flatten(items: list[Any]) -> list[Any]:
    check_size(items)
    while list in map(type, items):
        items = _concatenate(items)
    return items


@built_in("sort(list: list, precedes: function)")
def _sort(items: list[Any], precedes: Function) -> list[Any]:
    if len(precedes.parameters) != 2:
        raise Failure(f"expect boolean function with 2 arguments, but found '{len(precedes.parameters)}'")
    # Python's sort only ever asks whether one item is less than another.
    return sorted(items, key=cmp_to_key(lambda left, right: -expect(precedes.invoke((left, right)), "boolean")))


@built_in(
    "string join(list: list, delimiter?: string|null)",
    "string join(list: list, delimiter: string|null, prefix: string, suffix: string)",
    "string join(list: list, delimiter: string|null, prefix: null, suffix: null)",
)
def _string_join(
    items: list[Any], delimiter: str | None = None, prefix: str | None = None, suffix: str | None = None
) -> str:
    strings = [expect(item, "string") for item in items if item is not None]
    check_string_length(sum(map(len, strings)) + len(delimiter or "") * (len(strings) - 1))
    return (prefix or "") + (delimiter or "").join(strings) + (suffix or "")


@built_in("partition(list: list, size: int)")
def _partition(items: list[Any], size: int) -> list[Any]:
    if size <= 0:
        raise Failure("'size' should be greater than zero")
    return [items[start : start + size] for start in range(0, len(items), size)]
