"""Core's error codes."""

from enum import IntEnum


class Code(IntEnum):
    MISC = -1
    TYPE = -3
    NOT_FOUND = -5  # Core's RPC_INVALID_ADDRESS_OR_KEY
    INVALID_PARAMETER = -8
    DATABASE = -20
    DESERIALIZATION = -22
    NODE_ALREADY_ADDED = -23
    NODE_NOT_ADDED = -24
    VERIFY = -25
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INTERNAL = -32603
    PARSE = -32700


class RpcError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code, self.message = code, message
