"""The status page beside peers that cannot take the node to the tip, two minutes on, and beside Core."""

import pytest
import trio
import trio.testing

from p2p import messages
from p2p.messages import Message
from p2p.options import PeerOptions
from tests.support.bitcoind import needs_bitcoind, running_bitcoind
from tests.support.browser import browser, needs_chromium
from tests.support.peers import Net, grow
from tests.support.running import running
from validator.chain.chain import Chain
from validator.consensus.networks import REGTEST
from validator.node.assembly import open_full_node
from validator.node.settings import NodeSettings
from validator.node.web.page import StatusPage

MAIN = grow([REGTEST.genesis], 30)


async def is_pruned(puppet):
    await puppet.greet(services=1032, height=1000)
    await puppet.send(messages.headers([block[:80] for block in MAIN[1:]]))
    while True:
        asked = await puppet.expect("getheaders", "ping")
        await puppet.send(Message("pong", asked.payload) if asked.command == "ping" else messages.headers([]))


async def is_silent(puppet):
    await puppet.greet(height=500)
    await puppet.hung_up()


PEERS = {
    "pruned": lambda net: net.scripted(is_pruned),
    "send no headers": lambda net: net.scripted(is_silent),
    "bad-cb-amount": lambda net: net.server(grow(MAIN, 2, reward=10**14)).address,
}


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    async def page_beside(make_peer):
        folder = tmp_path_factory.mktemp("state")
        async with trio.open_nursery() as nursery:
            net = Net(nursery, folder)
            settings = NodeSettings(REGTEST, folder, peers=PeerOptions(connect=(make_peer(net),)))
            with Chain(folder, REGTEST) as chain:
                async with open_full_node(chain, settings, net.dial) as node:
                    await trio.sleep(110)
                    (folder / "page.html").write_bytes(StatusPage(node).render().body)
            nursery.cancel_scope.cancel()
        return folder / "page.html"

    clock = trio.testing.MockClock
    return {
        cause: trio.run(page_beside, make, clock=clock(autojump_threshold=0)) for cause, make in PEERS.items()
    }


def test_a_block_that_is_offered_again_keeps_its_first_reason(pages):
    page = pages["bad-cb-amount"].read_text()
    assert page.count('<strong class="bad">bad-cb-amount<') == 1 and "duplicate-invalid" not in page


@needs_chromium
def test_the_first_screen_of_a_phone_gives_the_state_and_its_cause(pages, tmp_path):
    with browser(tmp_path) as tab:
        for cause, page in pages.items():
            tab.open(page.as_uri(), height=600)
            state, said, bottom = tab.value(
                "[state.textContent, cause.textContent, cause.getBoundingClientRect().bottom]"
            )
            assert state == ("Blocked by an invalid block" if "bad" in cause else "Waiting for peers")
            assert cause in said and bottom <= 600 and tab.least_contrast() >= 4.5
            assert tab.value("document.documentElement.scrollWidth <= 390")


@needs_chromium
@needs_bitcoind
def test_an_open_page_follows_core_through_a_reorganisation_until_it_stops(tmp_path):
    def wait_for_tip(count, script):
        tip = core.rpc("generatetodescriptor", count, f"raw({script})")[-1]
        tab.wait_for(f"tip.textContent == '{tip}' && state.textContent == 'At the tip'")
        return tip

    with (
        running_bitcoind(tmp_path / "core") as core,
        running(tmp_path / "node", "--workers", 0, "--connect", core.address) as node,
        browser(tmp_path / "profile") as tab,
    ):
        tab.open(f"http://{node.address}/")
        old = wait_for_tip(5, "51")
        assert core.rpc("getnetworkinfo")["subversion"] in tab.value("peers.textContent")
        core.rpc("invalidateblock", old)
        new = wait_for_tip(2, "52")
        shown = tab.value("[...reorganisations.querySelectorAll('[title]')].map(each => each.title)")
        assert shown == [old, new] and tab.value("document.documentElement.scrollWidth <= 390")

        core.rpc("stop")
        tab.wait_for("state.textContent == 'Waiting for peers'")
        assert core.address in tab.value("cause.textContent + peers.textContent")
        for _ in range(3):  # the metrics, the table of blocks, and its first link
            tab.press("Tab")
        tab.open(tab.value("document.activeElement.href"))
        assert tab.value("document.querySelector('h1').textContent") == f"Block 6 {new}"
        assert tab.complaints == []
