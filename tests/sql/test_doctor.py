"""`doctor` tries what the outbox needs in order to resolve a start in doubt."""

import asyncio

import pytest

from fastapi_zeebe._cli.doctor import examine
from tests.sql.cluster import NOTHING_FOUND, SEARCH
from tests.support.gateway import answer, serving

pytestmark = pytest.mark.anyio

FORBIDDEN = answer(403, {"title": "FORBIDDEN"})


@pytest.mark.parametrize(
    ("call", "fault", "advice"),
    [
        (None, None, None),
        (SEARCH, FORBIDDEN, "READ_PROCESS_INSTANCE"),
        (SEARCH, NOTHING_FOUND, "check the exporter"),
        ("deployments", FORBIDDEN, "CREATE for resources"),
    ],
)
async def test_doctor_names_the_permission_that_is_missing(open_shop, call, fault, advice):
    async with serving() as door:
        door.inject(call, fault)
        timeout = 0.75 if fault is NOTHING_FOUND else 10
        shop = open_shop(zeebe={"rest_address": door.address, "request_timeout": timeout})
        *_, result = await asyncio.to_thread(examine, shop.app, None)
    assert (result.check, result.status) == ("outbox", "FAIL" if advice else "ok")
    assert advice is None or advice in result.fix
