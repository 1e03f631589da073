"""Coins, undo data, blocks and the block index on disk. No rules."""
