import pytest

from p2p import limits
from p2p.address import Address
from p2p.book import AddressBook
from p2p.messages import Gossip

HOME = Address("11.0.0.1", 1)


def gossip(count, first=0, services=9):
    return [
        Gossip(Address(f"11.{n // 250}.{n % 250}.1", 1), services, 0) for n in range(first, first + count)
    ]


class Clock:
    now = 1e9

    def __call__(self):
        return self.now


def test_only_public_full_nodes_are_kept():
    book = AddressBook()
    book.add([Gossip(Address("192.168.0.1", 1), 9, 0), *gossip(1, services=1032), *gossip(1, 1)], "a")
    assert len(book) == 1
    assert book.choose(()).address == Address("11.0.1.1", 1)


def test_a_flood_is_bounded_and_spares_proven_addresses():
    book = AddressBook()
    book.add(gossip(1), "seed")
    book.reached(HOME, 9)
    book.add(gossip(1000, 1), "one informant")
    assert len(book) == 1 + limits.BOOK_SHARE
    for informant in range(40):
        book.add(gossip(300, 2000 + 300 * informant), str(informant))
    assert len(book) == limits.BOOK_SIZE
    assert HOME in book
    assert [entry.address for entry in book.sample()] == [HOME]


def test_backoff_doubles_until_the_address_is_forgotten():
    book = AddressBook(clock=(clock := Clock()))
    book.add(gossip(1), "seed")
    for wait in (60, 120):
        assert book.choose(()).address == HOME
        book.failed(HOME)
        clock.now += wait - 1
        assert book.choose(()) is None
        clock.now += 1
    book.failed(HOME)
    assert HOME not in book


def test_a_used_group_or_a_banned_host_is_not_chosen():
    book = AddressBook(clock=(clock := Clock()))
    book.add(gossip(1), "seed")
    assert book.choose({HOME.group}) is None
    book.ban(HOME)
    book.add(gossip(1), "seed")
    assert book.choose(()) is None
    clock.now += limits.BAN_TIME
    assert book.choose(()).address == HOME


def test_the_book_survives_a_restart(tmp_path):
    book = AddressBook(tmp_path / "peers.json")
    book.add(gossip(5), "seed")
    book.reached(HOME, 2057)
    book.save()
    again = AddressBook(tmp_path / "peers.json")
    assert (len(again), again.sample()) == (5, book.sample())


@pytest.mark.parametrize("text", [b"", b"[1]", b'{"a:1": 1}', b'{"a:1": {}}', b"\xff\xfe", b'{"a b": {}}'])
def test_a_damaged_book_is_started_again(tmp_path, caplog, text):
    (tmp_path / "peers.json").write_bytes(text)
    assert len(AddressBook(tmp_path / "peers.json")) == 0
    assert "unreadable" in caplog.text
