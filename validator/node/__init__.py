"""Wires the peer-to-peer layer to the chain; RPC and the status page."""
