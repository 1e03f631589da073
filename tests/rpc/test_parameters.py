"""How a call's parameters are read."""

import pytest
import trio

from validator.amounts import fixed_point
from validator.node.rpc.calls import Call
from validator.node.rpc.errors import RpcError, WrongUsage
from validator.node.rpc.values import check_fields, decode_json, members, parse_amount
from validator.node.scheduler import Scheduler


def sample(context, txid: str, verbosity: int = 0, options: dict[str, object] | None = None):
    """A call."""


SAMPLE = Call(sample, aliases={"verbosity": "verbose"}, options=["fast", "safe"])


@pytest.mark.parametrize(
    ("params", "arguments"),
    [
        ('["a",null,{}]', {"txid": "a", "options": {}}),
        ('{"verbose":2,"txid":"a"}', {"txid": "a", "verbosity": 2}),
        ('{"args":["a"],"safe":1,"fast":2}', {"txid": "a", "options": {"fast": 2, "safe": 1}}),
    ],
)
def test_by_position_and_by_name(params, arguments):
    assert SAMPLE.arguments(decode_json(params.encode())) == arguments


@pytest.mark.parametrize(
    ("params", "code", "message"),
    [
        ('["a","1"]', -3, '"Position 2 (verbosity|verbose)": "JSON value of type string is not of expected'),
        ("[null]", -3, "type null is not of expected type string"),
        ('["a",1.0]', -1, "JSON integer out of range"),
        ('{"txid":"a","txid":"b"}', -8, "Parameter txid specified multiple times"),
        ('{"args":["a"],"txid":"b"}', -8, "Parameter txid specified twice both as positional and named"),
        ('{"txid":"a","options":{},"safe":1}', -8, "Parameter options conflicts with parameter safe"),
        ('{"txid":"a","other":1}', -8, "Unknown named parameter other"),
        ('["\\ud800"]', -32700, "Parse error"),
    ],
)
def test_cores_complaints(params, code, message):
    with pytest.raises(RpcError) as caught:
        SAMPLE.arguments(decode_json(params.encode()))
    assert caught.value.code == code and message in caught.value.message


def test_a_wrong_count_asks_for_the_help():
    with pytest.raises(WrongUsage):
        SAMPLE.arguments([])
    assert SAMPLE.help == 'sample "txid" ( verbosity options )\n\nA call.'


@pytest.mark.parametrize(
    ("text", "result"),
    [
        ("20999999.99999999", 2_099_999_999_999_999),
        ('"0.1"', 10_000_000),
        ("1e-8", 1),
        ("0.00000000000", 0),
        ("0.0100000000000000000000000", 1_000_000),
        ("1.000000000000000000001", "Invalid amount"),  # a float would take it for 1
        ("1e-9", "Invalid amount"),
        ("1e10", "Invalid amount"),
        ('".1"', "Invalid amount"),
        ("21000000.00000001", "Amount out of range"),
        ("-1", "Amount out of range"),
        ("true", "Amount is not a number or string"),
    ],
)
def test_amounts_are_exact(text, result):
    try:
        assert parse_amount(decode_json(text.encode())) == result
    except RpcError as error:
        assert (error.code, error.message) == (-3, result)


def test_an_enormous_exponent_costs_nothing():
    assert fixed_point("1e999999999999") is None and fixed_point("1" + "0" * 100_000) is None


def test_objects():
    value = decode_json(b'{"a":1,"a":"x"}')
    assert (value["a"], list(members(value))) == (1, [("a", 1), ("a", "x")])
    for kinds, complaint in [
        ({"a": str}, "for field a"),
        ({"b": int}, "Missing b"),
        ({}, "Unexpected key a"),
    ]:
        with pytest.raises(RpcError, match=complaint):
            check_fields(value, kinds, strict=True)


async def test_the_scheduler_repeats_jobs_and_can_be_hurried(nursery, autojump_clock):
    scheduler, runs = Scheduler(), []
    nursery.start_soon(scheduler.keep_running)
    scheduler.every(100, lambda: runs.append(trio.current_time()))
    await trio.sleep(150)
    scheduler.advance(40)
    await trio.sleep(20)
    scheduler.advance(3600)
    assert runs == [100, 160, 170]
