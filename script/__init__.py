"""Transactions, signature hashes, signature checks and the script interpreter. No I/O."""
