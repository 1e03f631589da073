"""Why a connection ends, or none can begin."""


class Disconnect(Exception):
    """The connection is of no further use. The text says why."""


class Misbehaviour(Disconnect):
    """The peer sent something that no honest peer sends."""


class Stall(Disconnect):
    """The peer did not send what it was asked for."""


class Unanswered(Disconnect):
    """A dial met silence or had no route, so our own link may be down. A refusal is an answer."""


class Stopping(Disconnect):
    """The node is closing."""


class Malformed(Exception):
    """A message does not decode. As in Core, it is ignored and the connection goes on."""


class CannotListen(Exception):
    """Our own trouble, not a peer's."""
