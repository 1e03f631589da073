"""Every limit and timeout of the package, in bytes, counts and seconds. See docs/operations.md."""

MIB = 1 << 20

# Set by the protocol.
MAX_PAYLOAD = 4_000_000
MAX_HEADERS = 2_000
MAX_LOCATOR = 101
MAX_INVENTORY = 50_000
MAX_ADDRESSES = 1_000
MAX_USER_AGENT = 256
MAX_ANNOUNCED_HEADERS = 8
PRUNED_PEER_DEPTH = 286  # BIP159's 288, less two for a tip that moves while we ask

# Connections.
OUTBOUND_PEERS = 8
INBOUND_PEERS = 32
MAX_CONNECTIONS = 125
DIAL_TIMEOUT = 5.0
HANDSHAKE_TIMEOUT = 10.0
PING_INTERVAL = 120.0
PING_TIMEOUT = 1_200.0
SILENCE_TIMEOUT = 1_200.0
SEND_QUEUE_BYTES = 4 * MIB
ROTATION_INTERVAL = 600.0
SEED_INTERVAL = 60.0
FIRST_RETRY, LAST_RETRY = 0.5, 60.0  # for named peers; the wait doubles in between
BAN_TIME = 86_400
MAX_BANS = 10_000

# Allowances, as (burst, refill a second).
CHATTER = (10_000, 2_000.0)  # messages plus kilobytes, apart from new headers and requested blocks
GOSSIP = (1, 0.1)  # addresses, beyond the answer to our getaddr
SIDE_HEADERS = (4_000, 0.1)  # headers from a stranger that leave our best header as it was

# Headers.
HEADERS_TIMEOUT = 30.0
EARLY_HEADER_RETRY = 10.0
NAMED_PEER_POLL = 30.0
HEADERS_AHEAD = 250_000  # of the validated tip
PRESYNC_BATCHES = 10_000  # 20 million headers; testnet3, the longest chain, has about a quarter of that

# Blocks.
WINDOW_BLOCKS = 4_096
WINDOW_BYTES = 48 * MIB  # asked for or awaiting validation, and also the reach beyond the first gap
QUEUE_BYTES = 96 * MIB  # no more is taken in beyond this, however large the blocks turn out to be
FIRST_DEPTH, MIN_DEPTH, MAX_DEPTH = 16, 2, 1_000  # blocks in flight from one peer
PEER_BYTES = 16 * MIB  # in flight from one peer
TARGET_LATENCY = 2.0
MIN_PATIENCE, MAX_PATIENCE = 2.0, 16.0  # before an idle peer takes over from a slow one
BLOCK_SILENCE_TIMEOUT = 20.0
BLOCK_TIMEOUT = 300.0

# The address book.
BOOK_SIZE = 8_192
BOOK_SHARE = 256  # untried addresses from one network group of informants
