"""The Bitcoin peer-to-peer protocol: connections, and the parts that speak over them.

An `engine.Engine` hands each message to the `part.Part` that asked for it, and the parts leave their answers
in each peer's outbox. Neither touches a socket: `connection`, `swarm` and `dialing` do that. The address book
and the ban list read and write their own files. The package holds no consensus or policy rules, and sees the
chain only through `view`.
"""
