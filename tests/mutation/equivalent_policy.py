"""Mutants of relay policy that no test can kill, by function, each with the reason."""

POLICY = {}
