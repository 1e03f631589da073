"""The calls about the process itself."""

from validator.node.rpc.calls import Call
from validator.node.rpc.context import Context


def uptime(context: Context) -> int:
    """Seconds since the node started."""
    return int(context.activity.uptime)


def help(context: Context, command: str = "") -> str:
    """Lists the calls, or explains one."""
    if command:
        return (
            context.calls[command].help if command in context.calls else f"help: unknown command: {command}"
        )
    return "\n\n".join(
        "\n".join([f"== {heading} ==", *sorted(call.usage for call in calls if not call.hidden)])
        for heading, calls in context.sections.items()
        if calls
    )


def stop(context: Context) -> str:
    """Saves the state and ends the process."""
    context.node.stop()
    return "t4node stopping"


CALLS = [Call(help), Call(stop), Call(uptime)]
