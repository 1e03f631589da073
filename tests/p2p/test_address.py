import pytest

from p2p.address import Address


@pytest.mark.parametrize(
    ("text", "host", "port"),
    [
        ("127.0.0.1:18444", "127.0.0.1", 18444),
        (" localhost ", "localhost", 7),
        ("node-1.example.org.:1", "node-1.example.org.", 1),
        ("::1", "::1", 7),
        ("[::1]", "::1", 7),
        ("[2001:db8::1]:65535", "2001:db8::1", 65535),
    ],
)
def test_parse(text, host, port):
    assert Address.parse(text, 7) == (host, port)
    assert Address.parse(str(Address(host, port)), 0) == (host, port)


@pytest.mark.parametrize(
    "text", ["", ":1", "a:", "a:x", "a:-1", "a:65536", "a b", "a..b", "http://a:1", "[::1"]
)
def test_parse_refuses(text):
    with pytest.raises(ValueError, match="has no"):
        Address.parse(text, 7)


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "10.1.2.3", "169.254.1.1", "0.0.0.0", "224.0.0.1", "::1", "::ffff:10.0.0.1", "name"]
)
def test_local_addresses_are_not_public(host):
    assert not Address(host, 1).is_public


def test_groups():
    assert Address("8.8.4.4", 1).group == Address("::ffff:8.8.8.8", 2).group != Address("8.9.4.4", 1).group
