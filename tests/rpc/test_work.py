import threading
from types import SimpleNamespace

import trio

from validator.node.rpc.work import work_on


async def test_work_on_a_block_does_not_wait_for_a_callers_large_input():
    context = SimpleNamespace(describing=trio.CapacityLimiter(1), computing=trio.CapacityLimiter(1))
    entered, released = threading.Event(), threading.Event()

    def held():
        entered.set()
        assert released.wait(60)

    async with trio.open_nursery() as nursery:
        nursery.start_soon(work_on, context, 10**6, held)
        await trio.to_thread.run_sync(entered.wait)
        await work_on(context, 10**6, released.set, on_block=True)
