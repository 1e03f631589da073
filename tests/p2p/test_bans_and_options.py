import pytest

from p2p import limits
from p2p.address import Address
from p2p.bans import BanList, parse_target
from p2p.options import PeerOptions
from p2p.permissions import Binding, Grant, Permission

ONION = "a" * 56 + ".onion"


def test_bans_cover_subnets_expire_and_outlast_a_restart(tmp_path):
    now = 1000
    bans = BanList(tmp_path / "banlist.json", lambda: now)
    for text, until in (
        (ONION.upper(), 9000),
        ("2600::1/16", 9000),
        ("11.0.0.9", 1001),
        ("11.0.0.0/255.255.0.0", 2000),
    ):
        bans.add(parse_target(text), until)
    bans.add(parse_target("2600::/16"), 1500)
    now = 1001
    bans = BanList(tmp_path / "banlist.json", lambda: now)
    listed = [(str(target), *ban) for target, ban in bans.current().items()]
    assert listed == [("11.0.0.0/16", 1000, 2000), ("2600::/16", 1000, 9000), (ONION, 1000, 9000)]
    hosts = ("11.0.3.4", "::ffff:11.0.3.4", "2600:1::5", "11.1.0.0", "name")
    assert [bans.is_banned(Address(host, 1)) for host in hosts] == [True, True, True, False, False]
    assert (bans.remove(parse_target("11.0.3.4")), bans.remove(parse_target("11.0.0.0/16"))) == (False, True)


@pytest.mark.parametrize("text", ["", "[]", '{"banned_nets": [{"address": "x"}]}'])
def test_a_damaged_ban_list_is_reported_and_set_aside(tmp_path, caplog, text):
    (tmp_path / "banlist.json").write_text(text)
    BanList(tmp_path / "banlist.json").save()
    assert "unreadable" in caplog.text
    assert (tmp_path / "banlist.bad").read_text() == text


def test_discouragement_is_bounded_and_is_no_ban(monkeypatch):
    monkeypatch.setattr(limits, "MAX_DISCOURAGED", 2)
    now = 0
    bans, addresses = BanList(clock=lambda: now), [Address(f"11.0.0.{n}", 1) for n in range(3)]
    for address in addresses:
        bans.discourage(address)
    assert [bans.shuns(address._replace(port=2)) for address in addresses] == [False, True, True]
    assert not bans.is_banned(addresses[2])
    now = limits.DISCOURAGEMENT_TIME
    assert not bans.shuns(addresses[2])


@pytest.mark.parametrize(
    ("text", "options", "inbound", "outbound"),
    [
        ("11.0.0.0/8", {}, "noban relay mempool download", ""),
        ("11.0.0.1", {"whitelist_relay": False}, "noban mempool download", ""),
        ("11.0.0.1", {"whitelist_force_relay": True}, "noban forcerelay relay mempool download", ""),
        ("@11.0.0.1", {}, "", ""),
        ("addr,out@11.0.0.1", {}, "", "addr"),
        ("bloom,,in,out@11.0.0.1", {}, "bloomfilter", "bloomfilter"),
        ("all@12.0.0.0/8", {}, "", ""),
    ],
)
def test_whitelists(text, options, inbound, outbound):
    permissions = PeerOptions(whitelist=(Grant.parse(text),), **options).permissions
    granted = [permissions(Address("11.0.0.1", 1), way, Permission.NONE).names for way in (True, False)]
    assert granted == [inbound.split(), outbound.split()]


@pytest.mark.parametrize(
    ("make", "complaint"),
    [
        (lambda: Grant.parse("in,out@127.0.0.1"), "Only direction was set"),
        (lambda: Grant.parse("oops@127.0.0.1"), "Invalid P2P permission: 'oops'"),
        (lambda: Grant.parse("noban@127.0.0.1:230"), "Invalid netmask"),
        (lambda: Binding.parse_whitebind("127.0.0.1"), "Need to specify a port"),
        (lambda: Binding.parse_whitebind("noban,out@127.0.0.1:1"), "incoming connections"),
        (lambda: Binding.parse_bind("name", 1), "Cannot resolve -bind"),
        (lambda: PeerOptions(user_agent_comments=("a/b",)), "unsafe characters"),
        (lambda: PeerOptions(user_agent_comments=("a" * 256,)), "exceeds maximum length"),
    ],
)
def test_bad_options_are_named(make, complaint):
    with pytest.raises(ValueError, match=complaint):
        make()
