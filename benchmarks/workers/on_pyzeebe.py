"""The handler on pyzeebe, over gRPC. It runs in pyzeebe's environment."""

import asyncio
import json
import logging
import sys
import time

import uvloop
from pyzeebe import ZeebeWorker, create_insecure_channel

from benchmarks.standin.jobs import JOB_TYPE


async def main(port, concurrency=32, pause=None, handler_time=0, streaming=False):
    tuning = {}
    if pause is not None:
        logging.disable(logging.WARNING)  # It warns whenever its slots are full.
        tuning = {"poll_retry_delay": pause}
    worker = ZeebeWorker(create_insecure_channel(f"127.0.0.1:{port}"), stream_enabled=streaming, **tuning)

    @worker.task(JOB_TYPE, max_jobs_to_activate=concurrency, max_running_jobs=concurrency)
    async def price(orderId: str, amount: float, quantity: int):
        if handler_time:
            await asyncio.sleep(handler_time)
        return {"total": amount * quantity} | ({"began": time.monotonic()} if streaming else {})

    print("ready", flush=True)
    await worker.work()


if __name__ == "__main__":
    uvloop.run(main(**json.loads(sys.argv[1])))
