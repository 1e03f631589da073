"""What Core relays, as pure functions: standardness, dust, fee floors, replacement, TRUC and packages.

Nothing here binds a block, and nothing here holds state. The pool that applies these rules, in Core's order,
is `validator.mempool`.
"""
