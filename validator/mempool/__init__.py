"""The pool of unconfirmed transactions: admission, mining order, eviction, reorganisations and persistence.

It applies the rules of `validator.policy` and reads the chain's tip. It knows nothing of peers or RPC: relay,
mining and the calls are its clients.
"""
