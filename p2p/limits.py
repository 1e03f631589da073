"""Every limit and timeout of the package, in bytes, counts and seconds. See docs/protocol.md."""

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
MAX_CONNECTIONS = 125  # named peers are not counted
OUTBOUND_PEERS = 8
BLOCK_RELAY_PEERS = 2
RESERVED_DESCRIPTORS = 512  # for storage, the workers, RPC and named peers
DIAL_TIMEOUT = 5.0
PEER_TIMEOUT = 60.0  # for the handshake
HANDSHAKE_TIMEOUT = 10.0  # the same in a sync, which has somebody waiting for it
PING_INTERVAL = 120.0
PING_TIMEOUT = 1_200.0
SILENCE_TIMEOUT = 1_200.0
FIRST_RETRY, LAST_RETRY = 0.5, 60.0  # for named peers; the wait doubles in between
LAST_REDIAL = 5.0  # the longest wait after a dial or a seed that gave no answer at all
BAN_TIME = 86_400
DISCOURAGEMENT_TIME = 86_400
MAX_DISCOURAGED = 10_000

# What peers may cost.
TIME_SLICE = 0.005  # of one peer's messages, before the others have their turn
SEND_QUEUE_BYTES = 4 * MIB
SMALL_BUFFER_BYTES = 256 * 1_024  # a peer that holds no more than this is not counted below
INBOUND_BUFFER_BYTES = 160 * MIB  # of all inbound peers together

# Choosing outbound peers.
SEED_INTERVAL = 60.0
FEELER_INTERVAL = 120.0  # on average, like the next
EXTRA_BLOCK_RELAY_INTERVAL = 300.0
STALE_CHECK_INTERVAL = 600.0
TRIM_INTERVAL = 45.0
SHORTEST_TRIAL = 30.0  # of an extra peer
ROTATION_INTERVAL = 600.0

# Serving, in blocks.
MAX_LISTED_BLOCKS = 500  # in an answer to getblocks
COMPACT_DEPTH = 5  # an older block is sent whole
NEARLY_CURRENT = 20  # by the age of our tip, like the next
PRUNED_PEERS_SUFFICE = 144

# Addresses.
ADDRESS_RATE = 0.1  # a second from one peer, beyond the answer to our getaddr
ADDRESS_INTERVAL = 30.0  # between our messages to one peer, on average
ADDRESS_FETCH_TIMEOUT = 300.0
KNOWN_ADDRESSES = 2_500  # remembered for one peer, so that it is not told them again

# Allowances, as (burst, refill a second).
WORK_SECONDS = (0.005, 0.002)  # that we spend on an inbound peer before it queues with the other busy ones
INBOUND_LOG_LINES = (1_000, 1.0)  # about callers that come and go; any more are only debug lines
REFUSAL_LOG_LINES = (100, 0.1)  # the same, about headers and unasked blocks
CHATTER = (10_000, 2_000.0)  # messages that bring nothing new; flooders share one refill
CHATTER_BYTES = 8_000  # count as one more such message
UNDECODABLE_CHATTER = 2_000  # what a block that does not decode counts for, since a caller is forgiven it
SIDE_HEADERS = (4_000, 0.1)  # headers from a stranger that leave our best header as it was

# Headers.
ANSWER_TIME = 5.0  # of silence, after which we no longer count on a peer's headers or blocks
HEADERS_PATIENCE = 2.0  # for a message from the peer in the lead; it doubles while our own line may be slow
LEAD_TIME = 20.0
CALLER_WAIT = 10.0  # before a further inbound peer is asked in a long sync
HEADERS_TIMEOUT = 30.0  # of silence from a named peer
HEADERS_RESPONSE_TIME = 120.0
HEADERS_SYNC_TIME = 900.0  # plus a millisecond for each header that is due
RECENT_HEADER = 86_400.0  # with a best header this young, all peers are asked at once
EARLY_HEADER_RETRY = 10.0
NAMED_PEER_POLL = 30.0
NEAR = 16  # blocks: no long way from the end of a chain
HEADERS_AHEAD = 250_000  # of the validated tip
FORK_MARGIN = 144  # a stranger's chain may have less work than our tip by this many blocks like the tip
PRESYNC_BATCHES = 10_000  # 20 million headers; testnet3, the longest chain, has about a quarter of that
PRESYNC_KEPT_BATCHES = 125  # 20 MB
HEADER_REPLAYS = 10  # times that a peer's full messages may fall back without ever getting further
CHAIN_SYNC_TIME = 1_200.0  # for an outbound peer to show as much work as our tip had
PROTECTED_PEERS = 4

# Blocks.
WINDOW_BLOCKS = 4_096
WINDOW_BYTES = 48 * MIB  # asked for or awaiting validation
QUEUE_BYTES = 96 * MIB  # no more is taken in beyond this, however large the blocks turn out to be
FIRST_DEPTH, MIN_DEPTH, MAX_DEPTH = 16, 2, 1_000  # blocks in flight from one peer
PEER_BYTES = 16 * MIB  # in flight from one peer
TARGET_LATENCY = 2.0
PATIENCE = 2.0  # before others take over from a slow peer
WASTE_BYTES = 100_000  # that such a peer may still send, rather than be dropped
BLOCK_SILENCE_TIMEOUT = 20.0  # for a peer that we dialled
STALL_DISTANCE = 1_024  # a peer that holds up a download longer than this is dropped...
STALL_TIMEOUT, MAX_STALL_TIMEOUT = 2.0, 64.0  # ...after this wait, which doubles with each
DIRECT_FETCH_AGE = 20  # of our tip, in block intervals
DIRECT_FETCH_BLOCKS = 16
DOUBTFUL_BYTES = 8 * MIB  # of unasked blocks being screened; and in the queue, for a second copy to join it
PUSHED_BLOCK_REACH = 288  # above our tip, for a block that we did not ask for

# The address book.
BOOK_SAVE_INTERVAL = 600.0
BOOK_SIZE = 8_192
BOOK_SHARE = 256  # untried addresses from one network group of informants
