"""The analysis that the checks of variables, handles and tools share."""

from collections.abc import Mapping

from fastapi_zeebe._contract.catalogue import JobEntry
from fastapi_zeebe._contract.models import Models, Site
from fastapi_zeebe._contract.order import Order
from fastapi_zeebe._contract.unknown_writes import UnknownWrites
from fastapi_zeebe._contract.uses import Uses


class DataFlow:
    """What is known of how variables move through some models, given the handlers of their tasks and listeners."""

    def __init__(self, models: Models, handlers: Mapping[Site, JobEntry]) -> None:
        self.models = models
        self.handlers = handlers
        self.uses = Uses(models, handlers)
        self.order = Order(models)
        self.unknown_writes = UnknownWrites(models, handlers, self.order)
