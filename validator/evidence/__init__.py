"""Lanes, their artifacts, the script corpus and blockers, and what is admitted and reported from them.

It measures and records what the node does. It holds no rule, and no verdict depends on it.
"""
