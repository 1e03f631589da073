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


def anyone(entry):
    return True


class Clock:
    now = 1e9

    def __call__(self):
        return self.now


def test_only_public_nodes_with_blocks_are_kept():
    book = AddressBook()
    book.add([Gossip(Address("192.168.0.1", 1), 9, 0), *gossip(1, services=8), *gossip(1, 1)], "a")
    assert len(book) == 1
    assert book.choose(anyone).address == Address("11.0.1.1", 1)


def test_a_flood_is_bounded_and_spares_proven_addresses():
    book = AddressBook()
    book.add(gossip(1), "seed")
    book.reached(HOME, 9)
    book.seen(HOME)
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
        assert book.choose(anyone).address == HOME
        book.failed(HOME)
        clock.now += wait - 1
        assert book.choose(anyone) is None
        clock.now += 1
    book.failed(HOME)
    assert HOME not in book


def test_an_address_that_does_not_suit_is_not_chosen_and_keeps_its_turn():
    book = AddressBook()
    book.add(gossip(1), "seed")
    assert book.choose(lambda entry: entry.address.group != HOME.group) is None
    assert book.choose(anyone).address == HOME


def test_an_eager_node_redials_within_seconds_but_not_a_peer_that_keeps_letting_it_down():
    book = AddressBook(clock=(clock := Clock()))
    book.add(gossip(1), "seed")
    book.choose(anyone)
    for wait in (3, 12, 48):
        clock.now += wait - 1
        assert book.choose(anyone, eager=True) is None
        clock.now += 1
        assert book.choose(anyone, eager=True).address == HOME
        book.left(HOME, fruitful=False)


def test_a_book_of_the_first_release_is_read(tmp_path):
    row = '{"services": 9, "informant": "a", "reached_at": 1000000000, "failures": 0, "retry_at": 5.0}'
    (tmp_path / "peers.json").write_text('{"11.0.0.1:1": ' + row + "}")
    assert AddressBook(tmp_path / "peers.json", Clock()).sample() == [Gossip(HOME, 9, 10**9)]


def test_the_book_survives_a_restart(tmp_path):
    book = AddressBook(tmp_path / "peers.json")
    book.add(gossip(5), "seed")
    book.reached(HOME, 2057)
    book.seen(HOME)
    book.save()
    again = AddressBook(tmp_path / "peers.json")
    assert (len(again), again.sample()) == (5, book.sample())


@pytest.mark.parametrize("text", [b"", b"[1]", b'{"a:1": 1}', b'{"a:1": {}}', b"\xff\xfe", b'{"a b": {}}'])
def test_a_damaged_book_is_started_again(tmp_path, caplog, text):
    (tmp_path / "peers.json").write_bytes(text)
    assert len(AddressBook(tmp_path / "peers.json")) == 0
    assert "unreadable" in caplog.text
