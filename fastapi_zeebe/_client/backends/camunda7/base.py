"""What Camunda 7's calls share."""

from fastapi_zeebe._client.backends.camunda7.definitions import Definitions
from fastapi_zeebe._client.backends.camunda7.rest import Rest
from fastapi_zeebe._client.http.channel import Channel
from fastapi_zeebe._settings.settings import ZeebeSettings


class Camunda7Base:
    """The base class of each resource's calls on Camunda 7. Each of their methods is one attempt."""

    def __init__(self, channel: Channel, settings: ZeebeSettings) -> None:
        self._rest = Rest(channel)
        self._definitions = Definitions(self._rest)
