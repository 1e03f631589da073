"""The status page and /metrics."""

import os
import re
import shutil
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from p2p.address import Address
from script.hashes import to_hex
from tests.support.running import running, wait_until
from validator.consensus.networks import REGTEST
from validator.node.activity import Sample
from validator.node.blockserver import serve_blocks
from validator.node.web.app import App
from validator.node.web.messages import Request
from validator.node.web.page import chart
from validator.synthetic.locks import ScriptType

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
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
    assert set(re.findall(r'(?:href|src)="(.*?)"', page)) == {"data:,", "/metrics"}


@pytest.mark.skipif(not CHROMIUM, reason="no Chromium on PATH")
def test_in_chromium_text_stays_text_and_the_page_refreshes(story, tmp_path):
    wait_until(lambda: 'polyline points="0' in get(story.node, "/")[1])
    command = [CHROMIUM, "--headless", "--disable-gpu", "--no-first-run", "--no-proxy-server", *QUIET]
    command += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", f"--user-data-dir={tmp_path}"]
    command += ["--no-sandbox"] * (os.geteuid() == 0)  # it will not start as root otherwise
    command += ["--enable-logging=stderr", "--virtual-time-budget=5000", "--dump-dom"]
    before = pages_served(story.node)
    done = subprocess.run(
        [*command, f"http://{story.node.address}/"], capture_output=True, text=True, timeout=200
    )
    check_page(done.stdout, story)
    assert "CONSOLE" not in done.stderr  # where a script error or a breach of the policy would show
    assert re.search(r'<p id="lost"[^>]* hidden', done.stdout)
    assert pages_served(story.node) - before >= 2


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
