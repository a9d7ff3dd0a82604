"""The cluster's topology, status, licence and clock."""

from fastapi_zeebe._embedded.rest import bodies
from fastapi_zeebe._embedded.rest.routing import Call, Json, route


@route("GET /topology")
def _topology(call: Call, _: None) -> Json:
    version = call.service.version
    partition = {"partitionId": 1, "role": "leader", "health": "healthy", "state": "active"}
    broker = {
        "nodeId": 0,
        "brokerId": "0",
        "host": "embedded",
        "port": 0,
        "version": version,
        "partitions": [partition],
    }
    sizes = dict.fromkeys(("clusterSize", "partitionsCount", "replicationFactor"), 1)
    return {
        "brokers": [broker],
        "clusterId": "embedded",
        "gatewayVersion": version,
        "lastCompletedChangeId": "-1",
        **sizes,
    }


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
