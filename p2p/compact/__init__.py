"""Compact blocks (BIP152, version 2): a block sent as short ids of transactions that the peer already has.

Two parts join the engine: `CompactSender` and `CompactReceiver`. Neither judges a block, since a rebuilt one
takes the same path through the chain as any other.
"""
