"""Why a connection ends."""


class Disconnect(Exception):
    """The connection is of no further use. The text says why."""


class Misbehaviour(Disconnect):
    """The peer sent something that no honest peer sends."""


class Stall(Disconnect):
    """The peer did not send what it was asked for."""
