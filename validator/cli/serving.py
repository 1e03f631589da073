"""Running a full node until it is told to stop, for both `t4node run` and `t4noded`."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, AsyncExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

from p2p.errors import CannotListen
from validator.cli.collector import AT_THE_TIP, tuned_collector
from validator.cli.output import ENVIRONMENT, Failure
from validator.cli.session import OpenChain, StopRequest, writing
from validator.node.rpc.cookie import COOKIE_FILE
from validator.node.settings import NodeSettings
from validator.node.web.port import Port, open_port

# After each system call, the loop waits this long for a thread that is busy with a slow call. Python's
# 5 ms would add some 20 ms to every other call.
SWITCH_SECONDS = 0.00005

log = logging.getLogger(__name__)


def run_node(
    settings: NodeSettings,
    once_open: Callable[[OpenChain], AbstractContextManager[object]] = nullcontext,
    on_ready: Callable[[], None] = lambda: None,
) -> dict[str, Any]:
    """Returns the facts of the last tip. What `once_open` gives is entered when the chain is open."""
    with StopRequest() as stop:
        if settings.rebuild and any((settings.folder / "blocks").glob("*")):
            from validator.chain.rebuilding import rebuild

            rebuild(settings.datadir, settings.network, settings.workers, settings.dbcache, stop.keep_going)
            stop.raise_if_stopped("the rebuild was stopped; `t4node rebuild` resumes it")
        with writing(settings, settings.stop_height or None) as session, once_open(session):
            if settings.block_files:
                _load_blocks(session, settings, stop)
            opening = open_port(settings.rpc, settings.network.rpc_port, settings.folder)
            try:
                with opening if settings.rpc.enabled else nullcontext() as port, _quick_switching():
                    import trio  # it loads while the workers start

                    trio.run(_run, session, settings, port, stop, on_ready)
            except CannotListen as error:
                raise Failure(str(error), ENVIRONMENT) from None
    return session.tip_facts()


def _load_blocks(session: OpenChain, settings: NodeSettings, stop: StopRequest) -> None:
    from validator.chain.importing import import_blocks

    result = import_blocks(session.chain, settings.block_files, stop.keep_going)
    for message in result.notes + result.faults:
        log.warning("%s", message)


async def _run(
    session: OpenChain,
    settings: NodeSettings,
    port: Port | None,
    stop: StopRequest,
    on_ready: Callable[[], None],
) -> None:
    import trio

    from p2p.swarm import TICK
    from validator.node.assembly import open_full_node
    from validator.node.report import Reporter, log_disk_need
    from validator.node.standing import State
    from validator.node.web.server import serving

    async with open_full_node(session.chain, settings) as node, AsyncExitStack() as stack:
        if port:
            address = await stack.enter_async_context(serving(node, port))
            if settings.rpc.cookie_file and str(settings.rpc.cookie_file) != COOKIE_FILE:
                session.status.facts["rpc_cookie_file"] = str(settings.rpc.cookie_file)
            session.status.publish(rpc_address=str(address))
            log.info("RPC, the status page and /metrics are at http://%s/", address)
        on_ready()
        node.commands.started()

        def must_stop() -> bool:
            return (
                node.stop_requested
                or not stop.keep_going()
                or 0 < settings.stop_height <= node.chain.tip.height
            )

        stack.enter_context(stop.waking(partial(trio.lowlevel.current_trio_token().run_sync_soon, node.stop)))
        log_disk_need(node.chain)
        reporter, has_been_current = Reporter(session.status), False
        while not must_stop():
            if reporter.report(node).state is State.CURRENT and not has_been_current:
                has_been_current = True
                stack.enter_context(tuned_collector(AT_THE_TIP))
            with trio.move_on_after(TICK):
                await node.stopping.wait()
        await node.commands.stopping()
        node.stop()  # calls that are waiting answer now
        session.status.publish(rpc_address=None)


@contextmanager
def _quick_switching() -> Iterator[None]:
    before = sys.getswitchinterval()
    sys.setswitchinterval(SWITCH_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(before)
