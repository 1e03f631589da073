"""The page that steps through a spend, from `trace --html` and from a running node."""

import json
import re
from contextlib import closing
from http.client import HTTPConnection

import pytest

from script.block import block_hash
from script.hashes import to_hex
from tests.support.browser import browser, needs_chromium
from tests.support.running import running
from tests.support.scripts import KEYS, P2WSH, TAPSCRIPT, Draft, Program, asm
from validator.synthetic.chains import build_chain

MARKUP = b"</script><img src=x onerror=alert(1)>"
SCRIPT = asm(MARKUP, "DROP", KEYS[0].public, "CHECKSIG")
DRAFT = Draft().spend(Program(P2WSH, SCRIPT))
DRAFT.spend(Program(P2WSH, SCRIPT, [KEYS[0].ecdsa(DRAFT.hasher().segwit(0, SCRIPT, 2))]))


def test_where_the_page_goes(run, tmp_path):
    source, page = tmp_path / "spend.json", tmp_path / "page.html"
    source.write_text(json.dumps(DRAFT.line()))
    for _ in range(2):
        assert run("trace", source, "--html", page, status=1).stdout.startswith("INVALID")
    for arguments in ([source, "--html"], ["--html", source]):
        assert run("trace", *arguments, status=1).stdout == page.read_text()
    assert "is not a page" in run("trace", source, "--html", source, status=2).stderr
    assert json.loads(source.read_text()) == DRAFT.line()


def test_a_long_script_makes_a_small_page(run):
    line = (
        Draft().spend(Program(TAPSCRIPT, asm(bytes(520)) + asm("DUP DROP") * 150_000 + asm("RETURN"))).line()
    )
    page = run("trace", "-", "--html", lines=[line], status=1).stdout
    assert len(page) < 300_000 and "INVALID at step 300003" in page


@needs_chromium
def test_stepping_by_keyboard(run, tmp_path):
    run("trace", "-", "--html", tmp_path / "page.html", lines=[DRAFT.line()], status=1)
    with browser(tmp_path / "profile") as tab:

        def text(name):
            return tab.value(f"document.getElementById('{name}').innerText")

        def press(key):
            tab.send("Input.dispatchKeyEvent", type="rawKeyDown", key=key)
            return text("where")

        tab.open((tmp_path / "page.html").as_uri())
        assert text("where").startswith("Step 4 of 5: OP_CHECKSIG")
        assert "ecdsa check: FAILS" in text("check") and "hashOutputs" in text("check")
        assert "hash type NONE (02)" in text("verdict")
        assert [press(key)[:6] for key in ("End", "ArrowLeft", "Home", "f", "Home", "ArrowRight")] == [
            f"Step {n}" for n in (5, 4, 0, 4, 0, 1)
        ]
        assert MARKUP.decode() in text("stack") and not tab.value("document.images.length")
        assert tab.value("document.documentElement.scrollWidth") <= 390
        assert tab.least_contrast() >= 4.5
        tab.open((tmp_path / "page.html").as_uri() + "?wide", width=1200)
        tab.wait_for("location.search && document.readyState == 'complete'")
        tops = tab.value("[...document.querySelectorAll('#panes section')].map(pane => pane.offsetTop)")
        assert len(tops) == 3 and len(set(tops)) == 1
        assert not tab.complaints


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Block 102 was refused, and then a good one spent the same coins."""
    bad, good = build_chain(102, bad_height=102).blocks, build_chain(102).blocks
    with running(tmp_path_factory.mktemp("served") / "node", "--workers", 0) as node:
        with closing(node.client()) as client:
            client.call_each("submitblock", [(raw.hex(),) for raw in [*bad[1:], good[102]]])

        def get(path, status=200, host="localhost"):
            with closing(HTTPConnection(node.address.host, node.address.port)) as connection:
                connection.request("GET", path, headers={"Host": host})
                response = connection.getresponse()
                assert response.status == status
                return response.read().decode()

        yield get, *(f"/block/{to_hex(block_hash(blocks[102]))}" for blocks in (bad, good))


def links(page, start):
    return re.findall(f'href="({start}[^"]*)"', page)


def test_a_recent_block_leads_to_each_input(served):
    get, _, good = served
    assert links(get("/"), good) == [good]
    inputs = links(get(good), f"{good}/[0-9]+/")
    assert len(inputs) >= 10
    for link in inputs[:10]:
        assert '<strong class="good">valid' in get(link)


def test_a_rejection_leads_to_its_failing_input(served):
    get, bad, _ = served
    block, culprit = links(get("/"), bad)
    assert links(get(block), bad)[0] == culprit
    assert "INVALID at step" in get(culprit) and "must sign this" in get(culprit)


def test_the_guard_and_what_is_not_there(served):
    get, _, good = served
    for path in (good, f"{good}/1/0"):
        get(path, 403, host="example.com")
    for path in (f"/block/{'00' * 32}", "/block/x", f"{good}/999", f"{good}/0/0", f"{good}/1/999"):
        get(path, 404)
