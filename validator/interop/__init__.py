"""This validator behind other projects' interfaces, so that their harnesses can compare it with Core.

`kernel` has the names of py-bitcoinkernel, and `bitcoinfuzz` has that project's targets. Neither holds a rule
of its own or any of Core's code, and the node uses neither.
"""
