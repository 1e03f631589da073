"""The calls about the process itself: its help, its clock and its end."""

from time import monotonic

import trio

from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context
from validator.node.rpc.errors import ErrorCode, RpcError
from validator.node.rpc.values import integer

LATEST_MOCK_TIME = (2**63 - 1) // 10**9
LONGEST_ADVANCE = 3600


def uptime(context: Context) -> int:
    """Seconds since the node started."""
    return int(context.activity.uptime)


def help(context: Context, command: str = "") -> str:
    """Lists the calls, or explains one."""
    if command:
        call = context.calls.get(command)
        return call.help if call else f"help: unknown command: {command}"
    listed = {
        heading: sorted(call.usage for call in calls if not call.hidden)
        for heading, calls in context.sections.items()
    }
    return "\n\n".join("\n".join([f"== {heading} ==", *lines]) for heading, lines in listed.items() if lines)


def getrpcinfo(context: Context) -> dict[str, object]:
    """The calls that are in progress, each with the microseconds that it has taken, and the log's path."""
    now, log_file = monotonic(), context.settings.log_file
    return {
        "active_commands": [
            {"method": name, "duration": int(1e6 * (now - began))}
            for name, began in context.in_progress.values()
        ],
        "logpath": str(log_file.absolute()) if log_file else "",
    }


async def stop(context: Context, wait: int = 0) -> str:
    """Saves the state and ends the process. The answer comes after `wait` milliseconds."""
    seconds = max(integer(wait), 0) / 1000
    context.node.stop()
    if seconds:
        with trio.CancelScope(shield=True):
            await trio.sleep(seconds)
    return "t4node stopping"


def setmocktime(context: Context, timestamp: int) -> None:
    """On regtest, fixes the node's clock at this Unix time; 0 returns to the real time."""
    _check_is_regtest(context, "setmocktime")
    if not 0 <= timestamp <= LATEST_MOCK_TIME:
        message = f"Mocktime must be in the range [0, {LATEST_MOCK_TIME}], not {timestamp}."
        raise RpcError(ErrorCode.INVALID_PARAMETER, message)
    context.clock.mock_time = timestamp or None
    context.node.engine.tick()


def mockscheduler(context: Context, delta_time: int) -> None:
    """On regtest, brings the node's periodic jobs nearer by this many seconds, and runs those now due."""
    _check_is_regtest(context, "mockscheduler")
    if not 0 < delta_time <= LONGEST_ADVANCE:
        raise RpcError(ErrorCode.MISC, f"delta_time must be between 1 and {LONGEST_ADVANCE} seconds (1 hr)")
    context.node.scheduler.advance(delta_time)


def _check_is_regtest(context: Context, name: str) -> None:
    if not context.network.is_mockable:
        raise RpcError(ErrorCode.MISC, f"{name} is for regression testing (-regtest mode) only")


async def syncwithvalidationinterfacequeue(context: Context) -> None:
    """Returns once every block that has arrived has had its effect on the chain and the pool."""
    await context.node.settled()


def echo(
    context: Context,
    arg0: object = ...,
    arg1: object = ...,
    arg2: object = ...,
    arg3: object = ...,
    arg4: object = ...,
    arg5: object = ...,
    arg6: object = ...,
    arg7: object = ...,
    arg8: object = ...,
    arg9: object = ...,
) -> list[object]:
    """Returns its parameters as they arrived, which shows how a client sends them."""
    return [
        value for value in (arg0, arg1, arg2, arg3, arg4, arg5, arg6, arg7, arg8, arg9) if value is not ...
    ]


CALLS = [
    Call(getrpcinfo),
    Call(help),
    Call(stop),
    Call(uptime),
    Call(setmocktime, hidden=True),
    Call(mockscheduler, hidden=True),
    Call(syncwithvalidationinterfacequeue, hidden=True, lasting=True),
    Call(echo, hidden=True),
    Call(echo, name="echojson", hidden=True),
]
