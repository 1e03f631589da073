"""What a node keeps on disk: the data directory, blocks, undo data, the block index and the coins.

It also reads block files that others wrote. It finds damage and reports it, but knows no consensus rule and
does not decide what to store or when: `validator.chain` does.
"""
