"""Seeded regtest chains that spend every script type, for the demo and for anyone's tests.

It can also make blocks and signatures that are wrong on purpose. It holds no real chain data and is no
wallet, and its keys are not secret. Blocks that the node itself mines come from `validator.mining`.
"""
