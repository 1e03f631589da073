"""JSON-RPC over HTTP: versions, batches, authentication and limits."""

import json
import socket
import stat
from contextlib import closing
from decimal import Decimal
from http.client import HTTPConnection

import pytest

from tests.support.bitcoind import needs_bitcoind, running_bitcoind
from tests.support.rpc import ask, client_of
from validator.node.rpc.cookie import authorization

GENESIS = "0f9188f13cb7b2c71f2a335e3a4fc328bf5beb436012afca590b1a11466e2206"
CALL = '"method":"getblockhash","params":[0]'
BAD_CALL = '"method":"getblockhash","params":[-1]'
V2 = '"jsonrpc":"2.0"'


def v1(result=None, error=None, **id):
    return {"result": result, "error": error and dict(zip(("code", "message"), error, strict=True)), **id}


def v2(**fields):
    return {"jsonrpc": "2.0", **fields}


OUT_OF_RANGE = {"code": -8, "message": "Block height out of range"}
EXCHANGES = [
    (f'{{{CALL},"id":"é<"}}', 200, v1(GENESIS, id="é<")),
    (f"{{{CALL}}}", 200, v1(GENESIS)),
    (f'\r\n {{"jsonrpc":"1.0",{CALL},"id":[1,{{}}]}}\r\n', 200, v1(GENESIS, id=[1, {}])),
    ('{"method":"getblockhash","params":{"height":0},"id":null}', 200, v1(GENESIS, id=None)),
    (f'{{{BAD_CALL},"id":1}}', 500, v1(error=OUT_OF_RANGE.values(), id=1)),
    ('{"method":"nothing","id":1}', 404, v1(error=(-32601, "Method not found"), id=1)),
    ('{"id":1}', 400, v1(error=(-32600, "Missing method"), id=1)),
    ('{"method":1}', 400, v1(error=(-32600, "Method must be a string"))),
    ('{"method":"help","params":1}', 400, v1(error=(-32600, "Params must be an array or object"))),
    (f'{{"jsonrpc":2,{CALL}}}', 400, v1(error=(-32600, "jsonrpc field must be a string"))),
    (f'{{"jsonrpc":"3.0",{CALL}}}', 400, v1(error=(-32600, "JSON-RPC version not supported"))),
    ("", 500, v1(error=(-32700, "Parse error"), id=None)),
    ('{"method":NaN}', 500, v1(error=(-32700, "Parse error"), id=None)),
    ("[" * 100_000, 500, v1(error=(-32700, "Parse error"), id=None)),
    ('{"id":' + "[" * 600 + "]" * 600 + "}", 500, v1(error=(-32700, "Parse error"), id=None)),
    ("1", 500, v1(error=(-32700, "Top-level object parse error"), id=None)),
    (f'{{{V2},{CALL},"id":1}}', 200, v2(result=GENESIS, id=1)),
    (f'{{{V2},{BAD_CALL},"id":null}}', 200, v2(error=OUT_OF_RANGE, id=None)),
    (f"{{{V2},{CALL}}}", 204, None),
    (f"{{{V2},{BAD_CALL}}}", 204, None),
    ("[]", 200, []),
    ("[5]", 200, [v1(error=(-32600, "Invalid Request object"), id=None)]),
    (f"[{{{V2},{CALL}}}]", 204, None),
    (
        f'[{{{CALL},"id":1}},{{{V2},{CALL}}},{{{V2},{BAD_CALL},"id":3}}]',
        200,
        [v1(GENESIS, id=1), v2(error=OUT_OF_RANGE, id=3)],
    ),
]


def check_exchanges(client):
    for request, status, reply in EXCHANGES:
        answer = client.post(request.encode())
        assert (answer[0], json.loads(answer[1] or "null")) == (status, reply), request[:100]


def test_each_kind_of_request(client):
    check_exchanges(client)


@needs_bitcoind
def test_those_answers_are_cores(tmp_path):
    with running_bitcoind(tmp_path) as core, closing(client_of(core)) as client:
        check_exchanges(client)


@pytest.fixture
def http(node):
    with closing(HTTPConnection(*node.address)) as connection:
        yield connection


def post(http, body, **headers):
    http.request("POST", "/", body, headers)
    response = http.getresponse()
    return response.status, response.read()


def test_the_cookie_is_private_and_needed(node, http):
    cookie = node.folder / ".cookie"
    assert stat.S_IMODE(cookie.stat().st_mode) == 0o600
    assert len(cookie.read_text().removeprefix("__cookie__:")) == 64
    right = authorization(node.folder)
    for headers in ({}, *({"Authorization": wrong} for wrong in ("", "Basic", right[:-4], right + "é"))):
        http.close()
        assert post(http, '{"method":"stop"}', **headers) == (401, b"")
    http.close()
    assert post(http, '{"method":"uptime"}', Authorization=right)[0] == 200


def test_one_connection_serves_any_number_of_calls(node, http):
    headers = {"Authorization": authorization(node.folder)}
    post(http, f"{{{CALL}}}", **headers)
    first = http.sock
    assert {post(http, f"{{{CALL}}}", **headers)[0] for _ in range(1100)} == {200}
    assert http.sock is first


@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize(("excess", "status"), [(0, 200), (1, 413), (8 << 20, 413)])
def test_a_request_may_be_32_mib(node, http, chunked, excess, status):
    body = f"{{{CALL}}}".encode().ljust((32 << 20) + excess)
    assert (
        post(http, iter([body]) if chunked else body, Authorization=authorization(node.folder))[0] == status
    )


def test_an_oversize_request_is_refused_before_it_is_sent(node):
    head = f"POST / HTTP/1.1\r\nHost: localhost\r\nAuthorization: {authorization(node.folder)}\r\n"
    with socket.create_connection(node.address) as connection:
        connection.sendall(f"{head}Content-Length: {10**12}\r\n\r\n".encode())
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_batch_has_a_limit(client):
    status, body = client.post(b"[" + b"0," * 100_000 + b"0]")
    assert status == 400 and b"100000 calls" in body


@pytest.mark.parametrize(
    "data", [b"\x00\xff\r\n\r\n", b"POST / HTTP/1.1\r\nHost: a\r\nContent-Length: 9\r\n\r\n{"]
)
def test_broken_http_harms_nothing(node, client, data):
    with socket.create_connection(node.address) as connection:
        connection.sendall(data)
    assert client.call("getblockcount") == 110


def test_amounts_are_exact(client, synthetic):
    block = synthetic.mined[105]
    _, reply = ask(client, "gettxout", block.coinbase.txid[::-1].hex(), 0)
    text = reply["result"]["value"]
    assert Decimal(text).scaleb(8) == block.coinbase.amounts[0] and len(text.partition(".")[2]) == 8


def test_help_lists_every_call_and_answers_a_wrong_count(client):
    names = [line.split()[0] for line in client.call("help").splitlines() if line[:1].isalpha()]
    assert len(names) >= 21 and all(len(client.call("help", name).splitlines()) > 2 for name in names)
    usage = client.call("help", "getblock")
    assert usage.startswith('getblock "blockhash" ( verbosity )\n\nA stored block.')
    assert ask(client, "getblock")[1]["error"] == {"code": -1, "message": usage}
    assert client.call("help", "nothing") == "help: unknown command: nothing"
