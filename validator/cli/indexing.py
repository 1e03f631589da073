"""The optional indexes, for the commands that extend the chain and then exit."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from typing import TYPE_CHECKING

from validator.cli.options import option

if TYPE_CHECKING:
    from validator.chain.chain import Chain

_PURPOSES = {
    "txindex": "Also index transactions by txid.",
    "txospenderindex": "Also index which transaction spent each output.",
    "blockfilterindex": "Also make BIP158 filters.",
}


def index_options(command: Callable[..., None]) -> Callable[..., None]:
    """Each is passed on as a keyword argument under its own name."""
    for name, purpose in reversed(_PURPOSES.items()):
        command = option(f"--{name}", is_flag=True, help=purpose)(command)
    return command


@contextmanager
def keeping_indexes(
    chain: "Chain", wanted: Mapping[str, bool], keep_going: Callable[[], bool]
) -> Iterator[None]:
    """They catch up first, so that each new block is indexed from the parse that validates it."""
    if not any(wanted.values()):
        yield
        return
    from storage.errors import Damaged
    from validator.indexes.indexes import Indexes
    from validator.indexes.options import IndexOptions

    with closing(Indexes(chain, IndexOptions(**wanted))) as indexes:
        with suppress(Damaged):  # the command may be about to bring a good copy
            indexes.catch_up(keep_going)
        yield
        indexes.catch_up(keep_going)
