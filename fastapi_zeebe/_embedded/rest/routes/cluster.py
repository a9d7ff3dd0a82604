"""The cluster's topology, status, licence and clock."""

from fastapi_zeebe._embedded.rest.routing import Call, Json, route
from fastapi_zeebe._embedded.service import bodies, commands


@route("GET /topology")
def _topology(call: Call, _: None) -> Json:
    return commands.topology(call.service)


@route("GET /status")
def _status(call: Call, _: None) -> None:
    pass


@route("GET /license")
def _license(call: Call, _: None) -> Json:
    return {"validLicense": False, "licenseType": "unknown", "isCommercial": False, "expiresAt": None}


@route("PUT /clock", bodies.ClockPin, "PIN")
def _pin_clock(call: Call, body: bodies.ClockPin) -> None:
    call.engine.pin_clock(body.timestamp)


@route("POST /clock/reset", None, "RESET")
def _reset_clock(call: Call, _: None) -> None:
    call.engine.reset_clock()
