"""Making blocks: templates from the pool's ordering, coinbases, version bits and the search for a nonce.

It judges nothing and stores nothing. A block made here enters the chain as any other does.
"""
