import base64
import random
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Annotated

import pytest

from fastapi_zeebe import InvalidVariables, Job, Variables
from tests.support.bpmn import user_task

pytestmark = pytest.mark.anyio

TYPES = [
    (None, "Null"),
    (True, "Boolean"),
    (2**31 - 1, "Integer"),
    (2**31, "Long"),
    (-(2**31) - 1, "Long"),
    (1.0, "Double"),
    (Decimal("9.90"), "Double"),
    (Decimal(12), "Integer"),
    ("", "String"),
    ("x" * 4000, "String"),
    ("x" * 4001, "Object"),
    ("😀" * 2001, "Object"),
    ("nul \0", "Object"),
    (b"\xff\0", "Bytes"),
    (b"", "Bytes"),
    ({}, "Json"),
    ([[]], "Json"),
    (datetime(2027, 1, 2, 3, 4, 5, 123000, timezone(timedelta(hours=-3))), "Date"),
    (datetime(1500, 1, 2, tzinfo=UTC), "String"),
    (datetime(2027, 1, 2), "String"),
    (date(2027, 1, 2), "String"),
]


async def test_each_value_has_its_type_in_the_engine_and_comes_back_equal(site):
    await site.deploy(user_task("wait"))
    key = await site.start({f"v{n}": value for n, (value, _) in enumerate(TYPES)})
    stored = (await site.rest.get(f"/process-instance/{key}/variables?deserializeValues=false")).json()
    assert [stored[f"v{n}"]["type"] for n in range(len(TYPES))] == [kind for _, kind in TYPES]
    found = await site.variables(key)
    for n, (value, _) in enumerate(TYPES):
        back = found[f"v{n}"]
        if isinstance(value, date):
            back = type(value).fromisoformat(back)
        assert (Decimal(str(back)) if isinstance(value, Decimal) else back) == value, n


async def test_an_aware_datetime_is_a_date_whatever_its_digits(site):
    await site.deploy(user_task("wait"))
    key = await site.start({"at": datetime(2027, 1, 2, 3, 4, 5, 123999, UTC)})
    assert (await site.rest.get(f"/process-instance/{key}/variables")).json()["at"]["type"] == "Date"
    assert datetime.fromisoformat((await site.variables(key))["at"]) == datetime(2027, 1, 2, 3, 4, 5, 123000, UTC)


async def test_a_long_string_is_a_string_to_the_engine(site):
    await site.deploy(user_task("wait"), wait={"assignee": "${text.length()}x"})
    key = await site.start({"text": "é" * 5000})
    assert [task.assignee async for task in site.client.search_user_tasks(process_instance_key=key)] == ["5000x"]


def any_value(rng, depth=0):
    def text():
        return "".join(rng.choices('a"\\\n\0é😀${} ', k=rng.choice([0, 1, 9, 3999, 4001] if depth == 0 else [5])))

    makers = [
        lambda: None,
        lambda: rng.random() < 0.5,
        lambda: rng.randrange(-(2 ** (bits := rng.choice([7, 31, 32, 53, 63]))), 2**bits),
        lambda: rng.uniform(-1, 1) * 10 ** rng.randrange(-300, 300),
        text,
        (lambda: rng.randbytes(rng.randrange(5000))) if depth == 0 else text,
        lambda: [any_value(rng, depth + 1) for _ in range(rng.randrange(4 - depth))],
        lambda: {text()[:9]: any_value(rng, depth + 1) for _ in range(rng.randrange(4 - depth))},
    ]
    return rng.choice(makers)()


async def test_any_value_comes_back_equal(site):
    rng = random.Random(7)
    values = {f"v{n}": any_value(rng) for n in range(300)}

    @site.jobs.job("work")
    async def work(everything: Annotated[dict, Variables()]):
        return {f"{name}again": value for name, value in everything.items()}

    result = await site.run(values)
    for name, value in values.items():
        assert repr(result[f"{name}again"]) == repr(value), name


def java_object(data_format, value, name="java.util.ArrayList"):
    return {
        "type": "Object",
        "value": value,
        "valueInfo": {"serializationDataFormat": data_format, "objectTypeName": name},
    }


async def start_as_another_program(site, **variables):
    answer = await site.rest.post("/process-definition/key/p/start", json={"variables": variables})
    return answer.raise_for_status().json()["id"]


async def test_what_java_programs_write_is_read(site):
    seen = []

    @site.jobs.job("work")
    async def work(everything: Annotated[dict, Variables()]):
        seen.append(everything)

    await site.deploy()
    variables = {
        "short": {"type": "Short", "value": 3},
        "pojo": java_object("application/json", '[{"id": 1}]'),
        "noDate": {"type": "Date", "value": None},
    }
    async with site.replica():
        await site.ended(await start_as_another_program(site, **variables))
    assert seen == [{"short": 3, "pojo": [{"id": 1}], "noDate": None}]


@pytest.mark.parametrize(
    ("variable", "reason"),
    [
        ({"value": ["4111"]}, "Java-serialised"),  # The engine serialises a list that has no type.
        ({"type": "File", "value": base64.b64encode(b"4111").decode(), "valueInfo": {"filename": "a.txt"}}, "File"),
    ],
)
async def test_an_unreadable_variable_fails_only_a_job_that_reads_it(site, variable, reason):
    @site.jobs.job("work", fetch_variables="all")
    async def work(job: Job, cards: list[str] | None = None):
        if "other" in job.variables:
            with pytest.raises(InvalidVariables, match="'other'"):
                job.variables.get("other")

    await site.deploy()
    bad = await start_as_another_program(site, cards=variable)
    unread = await start_as_another_program(site, other=variable)
    good = await site.start({"cards": ["a"]})
    async with site.replica(log_variables=["cards", "other"]):
        message = (await site.incident(bad)).error_message
        await site.ended(unread)
        await site.ended(good)
    assert "variable 'cards' cannot be read" in message
    assert reason in message
    assert "4111" not in message
