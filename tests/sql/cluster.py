"""Makes the embedded engine behind a door look like a cluster: several partitions, each with a search that can lag."""

import itertools
import json

from tests.support.gateway import answer

START = "process-instances"
SEARCH = "search?truncateValues=false"
PROBE = "fastapi-zeebe-search-probe"
NOTHING_FOUND = answer(200, {"items": [], "page": {"totalItems": 0}}, "application/json")


class Cluster:
    """Starts go to the partitions in turn.

    Attributes:
        faults: For the next starts of the app's own processes: "lose request" or "lose answer".
        down: Partitions that take no starts.
        unreadable: Processes whose instances the client may not read.
        started: The process id of every instance.
    """

    def __init__(self, door, partitions=3):
        self.faults, self.down, self.started = [], set(), []
        self.unreadable, self._process_ids = set(), {}
        self._turns = itertools.cycle(range(1, partitions + 1))
        self._stalled = {}
        door.inject(START, self._start)
        door.inject(SEARCH, self._search)
        door.inject("topology", self._topology(partitions))

    def stall(self, *partitions):
        """From now on, the search shows no new instance of these partitions."""
        self._stalled |= {partition: set() for partition in partitions}

    def catch_up(self):
        self._stalled.clear()

    async def _start(self, request):
        process_id = request.body["processDefinitionId"]
        fault = self.faults.pop(0) if self.faults and process_id != PROBE else None
        if fault == "lose request":
            return None
        status, content_type, body = await request.apply()
        if status != 200:
            return status, content_type, body
        partition, instance = next(turn for turn in self._turns if turn not in self.down), json.loads(body)
        self.started.append(process_id)
        start_id = request.body["variables"]["fastapiZeebeStartId"]
        self._process_ids[start_id] = process_id
        self._stalled.get(partition, set()).add(start_id)
        instance["processInstanceKey"] = str(int(instance["processInstanceKey"]) % 2**51 + (partition << 51))
        return None if fault else (status, content_type, json.dumps(instance).encode())

    async def _search(self, request):
        start_id = json.loads(request.body["filter"]["value"])
        is_hidden = any(start_id in hidden for hidden in self._stalled.values())
        is_hidden |= self._process_ids.get(start_id) in self.unreadable
        return await (NOTHING_FOUND(request) if is_hidden else request.apply())

    def _topology(self, partitions):
        async def topology(request):
            status, content_type, body = await request.apply()
            cluster = json.loads(body) | {"partitionsCount": partitions}
            (broker,) = cluster["brokers"]
            broker["partitions"] = [broker["partitions"][0] | {"partitionId": n + 1} for n in range(partitions)]
            return status, content_type, json.dumps(cluster).encode()

        return topology
