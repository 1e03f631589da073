"""Core's error codes."""

from enum import IntEnum


class ErrorCode(IntEnum):
    MISC = -1
    TYPE = -3
    NOT_FOUND = -5  # Core's RPC_INVALID_ADDRESS_OR_KEY
    INVALID_PARAMETER = -8
    NOT_CONNECTED = -9
    IN_INITIAL_DOWNLOAD = -10
    DATABASE = -20
    DESERIALIZATION = -22
    NODE_ALREADY_ADDED = -23
    NODE_NOT_ADDED = -24
    VERIFY = -25
    VERIFY_REJECTED = -26
    ALREADY_IN_UTXO_SET = -27
    NODE_NOT_CONNECTED = -29
    INVALID_IP_OR_SUBNET = -30
    NODE_CAPACITY_REACHED = -34
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL = -32603
    PARSE = -32700


class RpcError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code, self.message = code, message


class WrongUsage(Exception):
    """The caller is answered with the call's help."""
