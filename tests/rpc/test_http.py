"""The HTTP server: what it tolerates, whom it lets in, and what a client can make it hold."""

import gc
import hmac
import resource
import socket
import subprocess
import sys
from contextlib import ExitStack, asynccontextmanager, closing
from ipaddress import ip_network

import pytest
import trio
import trio.testing

from p2p.address import Address
from p2p.options import PeerOptions
from tests.support.cli import command_line
from tests.support.running import Running
from validator.chain.chain import Chain
from validator.cli.collector import tuned_collector
from validator.cli.serving import _quick_switching
from validator.consensus.networks import REGTEST
from validator.node.assembly import open_full_node
from validator.node.rpc.cookie import authorization, basic
from validator.node.settings import NodeSettings
from validator.node.web import app, server
from validator.node.web.access import Access
from validator.node.web.framing import RequestReader
from validator.node.web.options import Credential, RpcOptions

BODY = '{"method":"getblockcount","id":1}'
LENGTH = f"Content-Length: {len(BODY)}"
CLIENT = Address("127.0.0.1", 1)


def exchange(node, text, replies=1):
    """The status line and the body of each reply."""
    with socket.create_connection(node.address, 60) as link, link.makefile("rb") as file:
        link.sendall(text.replace("AUTH", f"Authorization: {authorization(node.folder)}").encode())
        answers = []
        for _ in range(replies):
            status, *lines = iter(lambda: file.readline().strip(), b"")
            headers = dict(line.decode().strip().split(": ") for line in lines)
            answers.append((status.decode().strip(), file.read(int(headers.get("Content-Length", 0)))))
        return answers


@pytest.mark.parametrize(
    ("request_text", "status"),
    [
        (f"POST / HTTP/1.1\nAUTH\n{LENGTH}\n\n{BODY}", "HTTP/1.1 200 OK"),  # as electrs sends it
        (f"POST / HTTP/1.0\r\nAUTH\r\n{LENGTH}\r\n\r\n{BODY}", "HTTP/1.0 200 OK"),
        (f"\r\nPOST / HTTP/1.1\r\nAUTH \r\n{LENGTH.lower()}\r\n\r\n{BODY}\r\n", "HTTP/1.1 200 OK"),
        (
            f"POST / HTTP/1.1\r\nAUTH\r\nConnection: Upgrade\r\nUpgrade: h2c\r\n{LENGTH}\r\n\r\n{BODY}",
            "HTTP/1.1 200 OK",
        ),
    ],
)
def test_requests_that_core_answers(node, request_text, status):
    assert exchange(node, request_text) == [(status, b'{"result":110,"error":null,"id":1}\n')]


def test_replies_keep_the_order_of_requests_sent_together(node):
    wait = '{"method":"waitfornewblock","params":[20]}'
    text = "".join(f"POST / HTTP/1.1\nAUTH\nContent-Length: {len(body)}\n\n{body}" for body in (wait, BODY))
    first, second, third = exchange(node, text + "GET /nothing HTTP/1.1\n\n", 3)
    assert b'"height":110' in first[1] and b'"result":110' in second[1] and third[0].endswith("404 Not Found")


def test_a_client_that_waits_for_leave_gets_it(node):
    text = f"POST / HTTP/1.1\r\nAUTH\r\nExpect: 100-continue\r\n{LENGTH}\r\n\r\n"
    assert exchange(node, text) == [("HTTP/1.1 100 Continue", b"")]


@pytest.mark.parametrize(
    "head", ["GET /" + "x" * 9000 + " HTTP/1.1\n\n", "GET / HTTP/1.1\nA: " + "x" * 99_000, "?\n"]
)
def test_a_bad_or_endless_head_is_refused(node, head):
    assert exchange(node, head)[0][0] == "HTTP/1.1 400 Bad Request"


def test_a_request_may_arrive_a_byte_at_a_time():
    reader = RequestReader(CLIENT, lambda request: 100)
    head = b"POST /a?b HTTP/1.1\r\nName: value\r\nTransfer-Encoding: chunked\r\n\r\n"
    for byte in head + b"2\r\nab\r\n1\r\nc\r\n0\r\n\r\n":
        reader.feed(bytes([byte]))
    ((request, _, keep_alive),) = reader.ready
    assert (request.path, request.query, request.header("name"), request.body) == ("/a", "b", "value", b"abc")
    assert keep_alive and request.is_whole


@pytest.mark.parametrize(
    "headers",
    [
        "Content-Length: 1\nContent-Length: 2",
        "Content-Length: 1\nTransfer-Encoding: chunked",
        "Content-Length: -1",
        "Content-Length : 1",
        "Transfer-Encoding: gzip",
        "Transfer-Encoding: chunked\n\n1\nab",
    ],
)
def test_a_body_of_unclear_length_is_refused(headers):
    reader = RequestReader(CLIENT, lambda request: 100)
    reader.feed(f"POST / HTTP/1.1\n{headers}\n\nGET / HTTP/1.1\n\n".encode())
    assert reader.refusal.status == 400 and not reader.ready


def test_pipelined_requests_are_parsed_only_as_they_are_answered(node):
    reader = RequestReader(CLIENT, lambda request: 10)
    reader.feed(b"GET /x HTTP/1.1\n\n" * 3000)
    assert len(reader.ready) == 16
    replies = exchange(node, "GET /x HTTP/1.1\n\n" * 100, replies=100)
    assert [reply[0][9:12] for reply in replies] == ["404"] * 100


def test_a_strangers_body_is_not_kept():
    reader = RequestReader(CLIENT, lambda request: 10)
    reader.feed(b"POST / HTTP/1.1\r\nContent-Length: 50000\r\n\r\n" + bytes(50_000))
    assert (reader.ready[0].request.body, reader.ready[0].request.is_whole) == (b"", False)


def test_passwords_addresses_and_whitelists():
    hashed = Credential("ann", "salt", hmac.digest(b"salt", "pä:ss".encode(), "sha256").hex())
    options = RpcOptions(
        user="bob",
        password="word",
        credentials=(hashed,),
        allow=(ip_network("192.0.2.0/24"),),
        whitelists=("ann:uptime, help,stop", "ann:help,uptime"),
    )
    access = Access(options, "crumb")
    given = ["ann:pä:ss", "bob:word", "__cookie__:crumb", "ann:word", "bob:", "bob", ":word"]
    users = [access.user(basic(text.encode()).encode()) for text in given]
    assert users == ["ann", "bob", "__cookie__", None, None, None, None]
    hosts = ["127.9.9.9", "::1", "::ffff:192.0.2.7", "192.0.3.1"]
    assert [access.admits(Address(host, 1)) for host in hosts] == [True, True, True, False]
    assert (access.calls_of("ann"), access.calls_of("bob")) == ({"help", "uptime"}, ())
    assert Access(RpcOptions(), None).calls_of("bob") is None


@asynccontextmanager
async def served(folder, **options):
    settings = NodeSettings(
        REGTEST, folder, peers=PeerOptions(automatic=False), rpc=RpcOptions(port=0, **options)
    )
    with Chain(folder, REGTEST) as chain:
        async with open_full_node(chain, settings) as node, server.serving(node) as address:
            yield address


async def send(address, text):
    stream = await trio.open_tcp_stream(*address)
    await stream.send_all(text.encode())
    return stream


async def test_a_whitelist_refuses_a_whole_batch_and_a_wrong_password_waits(tmp_path, monkeypatch):
    async def status(password, body):
        head = f"POST / HTTP/1.1\nAuthorization: {basic(b'bob:' + password)}\nContent-Length: {len(body)}\n\n"
        async with await send(address, head + body) as stream:
            return int((await stream.receive_some()).split()[1])

    monkeypatch.setattr(app, "WRONG_PASSWORD_SECONDS", 0.05)
    async with served(tmp_path, user="bob", password="word", whitelists=("bob:getblockcount",)) as address:
        assert await status(b"word", f'[{BODY},{{"method":"stop"}}]') == 403
        assert await status(b"word", f"[{BODY}]") == 200
        began = trio.current_time()
        assert await status(b"ward", BODY) == 401 and trio.current_time() - began >= 0.05


async def test_a_body_that_never_comes_closes_the_connection_after_30_seconds(tmp_path, mock_clock):
    async with served(tmp_path) as address:
        head = f"POST / HTTP/1.1\nAuthorization: {authorization(tmp_path / 'regtest')}\n{LENGTH}\n"
        async with await send(address, head + "Expect: 100-continue\n\n") as stream:
            assert b"100 Continue" in await stream.receive_some()  # so the wait for the body has begun
            await trio.testing.wait_all_tasks_blocked()
            mock_clock.jump(29)
            await trio.testing.wait_all_tasks_blocked(0.02)
            assert is_open(stream)
            mock_clock.jump(2)
            assert await stream.receive_some() == b""


def is_open(stream):
    with socket.socket(fileno=socket.dup(stream.socket.fileno())) as copy:
        try:
            return bool(copy.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT))
        except BlockingIOError:
            return True


def test_idle_strangers_cannot_take_the_descriptors_that_storage_needs(tmp_path):
    def limit():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))

    datadir = tmp_path / "node"
    line = command_line("run", "--network", "regtest", "--datadir", datadir, "--rpcport", 0, "--workers", 0)
    with datadir.with_suffix(".log").open("w") as log, ExitStack() as stack:
        process = stack.enter_context(subprocess.Popen(line, stdout=log, stderr=log, preexec_fn=limit))
        stack.callback(process.terminate)
        node = Running(process, datadir, "regtest")
        early = stack.enter_context(closing(node.client()))
        early.call("generatetodescriptor", 2, "raw(51)")
        first_socket = early._connection.sock
        for _ in range(300):
            stack.enter_context(socket.create_connection(node.address))
        late = stack.enter_context(closing(node.client()))
        late.call("generatetodescriptor", 1, "raw(51)")
        assert early.call("gettxoutsetinfo")["height"] == 3 and early._connection.sock is first_socket
    assert process.returncode == 0 and node.status()["validated_height"] == 3


def test_process_wide_settings_are_put_back():
    before = gc.get_threshold(), sys.getswitchinterval()
    with tuned_collector(), _quick_switching():
        assert gc.get_threshold() != before[0] and sys.getswitchinterval() != before[1]
    assert (gc.get_threshold(), sys.getswitchinterval()) == before
