"""Seeded regtest chains for the demo, tests and benchmarks. Never real chain data."""
