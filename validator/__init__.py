"""The node: consensus rules, the chain they guard, and the ways to run it."""
