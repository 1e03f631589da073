"""Scripts as people write them: addresses, output descriptors and private keys, read as Core reads them.

It also signs with keys that a caller hands over. It keeps no keys, reads no chain and decides no verdict.
"""
