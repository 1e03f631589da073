from tests.support.bitcoind import *  # noqa: F403
