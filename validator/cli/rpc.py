import json
import re
import sys
import time
from typing import TYPE_CHECKING, Any

import click

from validator.cli.options import Settings, reading_options
from validator.cli.output import ENVIRONMENT, INVALID, USAGE, Failure

if TYPE_CHECKING:
    from validator.node.rpc.client import RpcClient

_NAMED = re.compile(r"([a-z][a-z0-9_]{0,39})=(.+)", re.DOTALL)
_STEP_SECONDS = 0.05


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("method")
@click.argument("arguments", nargs=-1, metavar="[ARGUMENT | NAME=ARGUMENT]...")
@click.option(
    "--wait", type=click.FloatRange(0), default=0, metavar="S", help="Give the node S seconds to start."
)
@reading_options
def command(settings: Settings, method: str, arguments: tuple[str, ...], wait: float) -> None:
    """Make one call to the running node.

    `t4node rpc help` lists the calls. Text needs no quotes, anything else is JSON, and - stands for standard
    input. A result that is text is printed bare, unless --json is given.
    """
    import orjson

    from validator.cli.running import client_of_running_node, no_running_node
    from validator.node.rpc.client import NoAnswer
    from validator.node.rpc.errors import RpcError

    for word in (method, *arguments):
        if re.match("--?[a-zA-Z]", word):
            raise click.NoSuchOption(word.partition("=")[0])
    deadline = time.monotonic() + wait
    while (client := client_of_running_node(settings)) is None:
        if time.monotonic() >= deadline:
            raise no_running_node(settings)
        time.sleep(_STEP_SECONDS)
    try:
        params = _params(arguments, _parameters(client, method) if arguments else {})
        # A number is passed on as it was written, in both directions.
        result = client.call_encoded(orjson.dumps({"method": method, "params": params}), orjson.Fragment)
    except NoAnswer as error:
        raise Failure(str(error), ENVIRONMENT) from None
    except RpcError as error:
        raise Failure(f"{error.message} (code {error.code})", _status_of(error.code)) from None
    except orjson.JSONEncodeError:
        raise Failure("an argument is not UTF-8 text", USAGE) from None
    finally:
        client.close()
    if settings.as_json or not isinstance(result, str | None):
        click.echo(orjson.dumps(result, option=0 if settings.as_json else orjson.OPT_INDENT_2))
    elif result is not None:
        click.echo(result)


def _parameters(client: "RpcClient", method: str) -> dict[str, bool]:
    """Whether each parameter is text, by name. Only the node knows that 51 is a script and no number."""
    from validator.node.rpc.client import NoAnswer

    try:
        name, *words = client.call("help", method).partition("\n")[0].split()
    except NoAnswer:  # a whitelist may allow the call but not its help
        return {}
    return {word.strip('"'): word.startswith('"') for word in words if name == method and word not in "()"}


def _params(arguments: tuple[str, ...], is_text: dict[str, bool]) -> list[object] | dict[str, object]:
    names, by_position, by_name = iter(is_text), [], {}
    for argument in arguments:
        if named := _NAMED.fullmatch(argument):
            by_name[named[1]] = _value(named[2], is_text.get(named[1], False))
        else:
            by_position.append(_value(argument, is_text.get(next(names, ""), False)))
    return {"args": by_position, **by_name} if by_name else by_position


def _value(text: str, is_text: bool) -> Any:
    import orjson

    if text == "-":
        text = sys.stdin.buffer.read().decode("utf-8-sig", "surrogateescape").strip()
    if is_text:
        return text
    try:
        orjson.loads(text)
    except json.JSONDecodeError as error:
        if text.lstrip()[:1] in ("[", "{"):
            raise Failure(f"{text[:60]!r} is not JSON: {error}", USAGE) from None
        return text
    return orjson.Fragment(text)


def _status_of(code: int) -> int:
    from validator.node.rpc.errors import ErrorCode

    if code in (ErrorCode.VERIFY, ErrorCode.VERIFY_REJECTED, ErrorCode.ALREADY_IN_UTXO_SET):
        return INVALID
    unready = (ErrorCode.NOT_CONNECTED, ErrorCode.IN_INITIAL_DOWNLOAD, ErrorCode.DATABASE, ErrorCode.INTERNAL)
    return ENVIRONMENT if code in unready else USAGE
