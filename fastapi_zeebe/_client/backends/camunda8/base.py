"""What Camunda 8's calls share: the channel, and the gateway's version, which decides what may be sent."""

import re
from typing import Any

from fastapi_zeebe._client.backends.camunda8.answers import expected
from fastapi_zeebe._client.backends.camunda8.distribution import Distribution
from fastapi_zeebe._client.http.channel import Channel
from fastapi_zeebe._client.results import Topology
from fastapi_zeebe._model.errors import ConfigurationError, EngineUnavailable, NotFound, OutcomeUnknown
from fastapi_zeebe._settings.settings import ZeebeSettings

_OLDEST = (8, 8)
_LARGEST_KEY = 2**63 - 1


class Camunda8Base:
    """The base class of each resource's calls on Camunda 8. Each of their methods is one attempt."""

    def __init__(self, channel: Channel, settings: ZeebeSettings) -> None:
        self._channel = channel
        self._distribution = Distribution()
        self._fencing = settings.fencing
        self._version: tuple[int, int] | None = None

    async def count_partitions(self) -> tuple[int, int]:
        """How many have a healthy leader, and how many there are. A gateway answers even if it has no brokers."""
        topology = await self.topology()
        if (brokers := topology.raw.get("brokers")) is None:
            return topology.partitions_count, topology.partitions_count
        with expected():
            partitions = (partition for broker in brokers for partition in broker.get("partitions") or ())
            working = {
                partition["partitionId"]
                for partition in partitions
                if (partition["role"].lower(), partition["health"].lower()) == ("leader", "healthy")
            }
        return len(working), topology.partitions_count

    async def topology(self) -> Topology:
        answer = await self._channel.send("GET", "/topology")
        with expected():
            version = answer["gatewayVersion"]
            numbers = re.match(r"(\d+)\.(\d+)", version or "")
        self._version = (int(numbers[1]), int(numbers[2])) if numbers else _OLDEST
        if self._version < _OLDEST:
            raise ConfigurationError(f"the gateway is Camunda {version}, and this library needs 8.8 or later")
        if self._fencing and self._version < (8, 10):
            raise ConfigurationError(f"fencing needs Camunda 8.10, and the gateway is {version}")
        return Topology(
            gateway_version=version,
            cluster_size=answer.get("clusterSize") or 1,
            partitions_count=answer.get("partitionsCount") or 1,
            replication_factor=answer.get("replicationFactor") or 1,
            raw=answer,
        )

    async def _known_version(self) -> tuple[int, int]:
        while self._version is None:
            try:
                await self.topology()
            except OutcomeUnknown as error:  # The call that needs the version was surely not sent.
                raise EngineUnavailable(f"the gateway's version could not be read: {error}") from None
        return self._version


def given(**fields: Any) -> dict[str, Any]:
    """The fields that are not `None`."""
    return {name: value for name, value in fields.items() if value is not None}


def path_of(resource: str, key: str) -> str:
    """The path of one thing. A key often comes from a URL, and the gateway answers 400 to one that is no number."""
    if not (key.isascii() and key.isdecimal() and len(key) <= 19 and int(key) <= _LARGEST_KEY):
        raise NotFound(f"nothing in {resource} has that key, since a key is a number", 404, "NOT_FOUND")
    return f"/{resource}/{key}"
