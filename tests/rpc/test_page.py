"""The status page and /metrics."""

import html
import json
import re
import signal
from contextlib import closing
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from p2p.address import Address
from script.hashes import to_hex
from script.transaction import TxOut
from tests.support.bitcoind import free_port
from tests.support.browser import browser, needs_chromium
from tests.support.forge import BASE, GENESIS, MATURE, extend, mine, raws, spend
from tests.support.running import running, wait_until
from validator.consensus.networks import REGTEST
from validator.node.activity import Sample
from validator.node.blockserver import serve_blocks
from validator.node.web.app import App
from validator.node.web.messages import Request
from validator.node.web.page import chart
from validator.synthetic.locks import ScriptType

AGENT = "/<script>document.title='agent'</script>{{7*7}}/"
TEXT = "</td><img src=x onerror=document.title='coinbase'>"


@pytest.fixture(scope="module")
def story(tmp_path_factory, synthetic):
    """A node that has synced, undone three blocks for a better fork, and rejected a bad signature."""
    fork = synthetic.fork(107).grow(3)
    fork.add(tag=TEXT.encode())
    forged = fork.fork(111).grow(1, forge=ScriptType.P2WPKH)
    with pytest.MonkeyPatch.context() as patch, serve_blocks(REGTEST, synthetic.blocks) as server:
        patch.setattr("p2p.options.PeerOptions.user_agent", AGENT)
        options = "--workers", 0, "--connect", server.address
        with (
            running(tmp_path_factory.mktemp("page") / "node", *options) as node,
            closing(node.client()) as client,
        ):
            client.call("waitforblockheight", 110)
            server.extend(fork.blocks[108:])
            client.call("waitforblockheight", 111)
            assert client.call("submitblock", forged.tip.raw.hex()).startswith(
                "block-script-verify-flag-failed"
            )
            yield SimpleNamespace(node=node, tip=to_hex(fork.tip.hash), rejected=to_hex(forged.tip.hash))


def get(node, path, method="GET", **headers):
    with closing(HTTPConnection(*node.address)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode(), response.headers


def part(page, name):
    return re.search(rf'<section id="{name}".*?</section>', page, re.DOTALL)[0]


def check_page(page, story):
    assert f'id="tip" class="mono">{story.tip}<' in page and 'id="height">111<' in page
    assert "<title>t4node · regtest · 111</title>" in page
    assert "&lt;script&gt;document.title" in part(page, "peers") and "{{7*7}}" in part(page, "peers")
    assert "&lt;/td&gt;&lt;img src=x" in part(page, "blocks")
    assert page.count("<script") == 1 and "<img" not in page
    assert story.rejected in part(page, "rejection") and "Spent script" in part(page, "rejection")
    assert re.findall(r'<td class="n">(\d+)', part(page, "reorganisations")) == ["107", "3"]


def test_the_page_tells_the_story_and_needs_nothing_from_outside(story):
    status, page, headers = get(story.node, "/")
    check_page(page, story)
    assert status == 200 and headers["Content-Security-Policy"].startswith("default-src 'none'")
    assert set(re.findall(r'(?:href|src)="(?!/block/)(.*?)"', page)) == {"data:,", "/metrics"}


@needs_chromium
def test_in_chromium_text_stays_text_and_a_refresh_disturbs_nothing(story, tmp_path):
    table, is_warned = "document.querySelector('#blocks .wide')", "!document.getElementById('lost').hidden"
    with browser(tmp_path) as tab:
        tab.open(f"http://{story.node.address}/")
        assert tab.value("document.documentElement.scrollWidth <= 390") and tab.least_contrast() >= 4.5
        for _ in range(2):  # past the link to the metrics
            tab.press("Tab")
        tab.value(
            f"{table}.scrollLeft = 60; getSelection().selectAllChildren(document.getElementById('tip'))"
        )
        scrolled, age = tab.value("scrollY"), "document.querySelector('header > :last-child').textContent"
        before = pages_served(story.node)
        wait_until(lambda: pages_served(story.node) > before)
        tab.wait_for(f"{age} != {json.dumps(tab.value(age))} && !({is_warned})")
        assert tab.value(f"[document.activeElement == {table}, {table}.scrollLeft, scrollY]") == [
            True,
            60,
            scrolled,
        ]
        assert tab.value("getSelection().toString()") == story.tip
        check_page(tab.value("document.documentElement.outerHTML"), story)
        assert tab.complaints == []

        story.node.process.send_signal(signal.SIGSTOP)
        try:
            tab.wait_for(is_warned)
            warning = tab.value("lost.textContent")
            top, bottom = tab.value("[lost.getBoundingClientRect().top, lost.getBoundingClientRect().bottom]")
            colours = tab.value("[state, document.querySelector('dt')].map(e => getComputedStyle(e).color)")
        finally:
            story.node.process.send_signal(signal.SIGCONT)
        assert re.search(r"These figures are \d+ s old", warning) and scrolled and 0 <= top < bottom <= 700
        assert colours[0] == colours[1]  # grey
        tab.wait_for(f"!({is_warned})")


def test_with_no_peer_the_first_screen_gives_the_address_the_error_and_advice(tmp_path):
    address = f"127.0.0.1:{free_port()}"
    with running(tmp_path / "node", "--workers", 0, "--connect", address) as node:
        wait_until(lambda: "connection refused" in (node.status()["sync_cause"] or ""))
        page, cause = get(node, "/")[1], node.status()["sync_cause"]
    shown = html.unescape(re.search('<p id="cause".*?>(.*?)</p>', page)[1])
    assert (
        address in shown
        and shown.lower() == cause.lower() + "."
        and page.index('id="cause"') < page.index('id="tip"')
    )
    assert (
        "addnode HOST:PORT" in page
        and f"{address}</span>" in part(page, "peers")
        and "connection refused" in part(page, "peers")
    )


def test_rejections_and_reorganisations_are_told_as_they_happened(tmp_path):
    def submit(*blocks):
        return [client.call("submitblock", block.raw.hex()) for block in blocks][-1]

    main = extend(GENESIS, 3).line()
    side = mine(main[2])
    greedy = mine(side, outputs=[TxOut(10**14, b"")])
    with running(tmp_path / "node", "--workers", 0) as node, closing(node.client()) as client:
        assert submit(*main[1:], side, greedy) == "bad-cb-amount"
        assert submit(greedy) == "duplicate-invalid"
        for block in (main[3], side):
            client.call("invalidateblock", to_hex(block.hash))
        unsolved = [mine(main[2], solved=False) for _ in range(12)]
        assert submit(*unsolved) == "high-hash"
        page, counts = get(node, "/")[1], metrics(node)
    rejections = re.findall(
        r"<strong.*?>(.*?)<.*?Height</dt><dd.*?>(.*?)<", part(page, "rejection"), re.DOTALL
    )
    assert rejections == [("high-hash", "3")] * 9 + [("bad-cb-amount", "4")] and "offered 2 times" in page
    rows = part(page, "reorganisations").split("<tr>")[:1:-1]
    assert [re.findall('title="(.*?)"', row) for row in rows] == [
        [to_hex(old.hash), to_hex(new.hash)]
        for old, new in [(main[3], main[3]), (main[3], side), (side, main[2])]
    ]
    assert "Failed" in rows[0] and "block 4 is invalid: bad-cb-amount" in rows[0]
    assert ">Done" in rows[1] and ">Rolled back" in rows[2]
    assert [counts[f"t4node_{kind}reorganisations_total",] for kind in ("", "failed_")] == [2, 1]


def test_the_pool_is_shown(tmp_path):
    tx = spend(MATURE[0], TxOut(MATURE[0].amounts[0] - 5000, bytes.fromhex("0014") + bytes(20)))
    with (
        running(tmp_path / "node", "--workers", 0, "--acceptnonstdtxn") as node,
        closing(node.client()) as client,
    ):
        client.call_each("submitblock", [(raw.hex(),) for raw in raws(BASE)[1:]])
        client.call("sendrawtransaction", tx.serialize().hex())
        page, counts = part(get(node, "/")[1], "mempool"), metrics(node)
    assert "<dd>1</dd>" in page and "<dd>5,000 sat</dd>" in page and "0.1 sat/vB" in page
    assert [counts[f"t4node_mempool_{name}",] for name in ("transactions", "fee_satoshis")] == [1, 5000]


@pytest.mark.parametrize("path", ["/", "/metrics"])
def test_a_foreign_host_is_refused(story, path):
    for host in ("localhost", "LOCALHOST:1", "127.0.0.1:8080", "[::1]:48332"):
        assert get(story.node, path, Host=host)[0] == 200
    for host in ("example.test", "localhost.example.test", "127.0.0.1.example.test:80", "a@localhost", ""):
        status, text, _ = get(story.node, path, Host=host)
        assert status == 403 and story.tip not in text


async def test_the_page_is_refused_to_another_machine():
    request = Request("GET", "/", {b"host": b"localhost"}, Address("192.0.2.1", 1))
    assert (await App(None, None)._route(request, None)).status == 403


def test_nothing_else_is_served(story):
    assert [get(story.node, *asked)[0] for asked in (["/.cookie"], ["/", "PUT"], ["/metrics", "POST"])] == [
        404,
        405,
        405,
    ]


def metrics(node):
    families = text_string_to_metric_families(get(node, "/metrics")[1])
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in families
        for sample in family.samples
    }


def pages_served(node):
    return metrics(node)[("t4node_page_views_total",)]


def test_metrics(story):
    values = metrics(story.node)
    expected = {
        ("t4node_validated_height",): 111,
        ("t4node_blocks_total",): 114,
        ("t4node_reorganisations_total",): 1,
        ("t4node_rejections_total", "invalid"): 1,
        ("t4node_peers", "manual"): 1,
        ("t4node_rpc_calls_total", "submitblock"): 1,
    }
    assert values.items() >= expected.items() and values["t4node_stage_seconds_total", "script_verify"] > 0


def test_a_chart_shows_rates_under_a_round_top():
    history = [Sample(0, 0, 0), Sample(1, 300, 0), Sample(4, 600, 0)]
    assert chart(history, "blocks") == ("0.00,25.00 25.00,25.00 25.00,75.00 100.00,75.00", 400, 4)
    assert chart(history[:1], "inputs") == ("", 1, 0)


def test_progress_and_time_left(tmp_path, synthetic):
    with running(tmp_path / "node", "--workers", 0) as node, closing(node.client()) as client:
        assert 'id="left">unknown<' in get(node, "/")[1]
        client.call_each("submitheader", [(raw[:80].hex(),) for raw in synthetic.blocks[1:11]])
        client.call_each("submitblock", [(raw.hex(),) for raw in synthetic.blocks[1:5]])
        page = get(node, "/")[1]
    assert "<dd>40.0%</dd>" in page and re.search(r'id="left">[\d.]+ s<', page)
