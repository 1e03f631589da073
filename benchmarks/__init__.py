"""Side-by-side runs against Bitcoin Core. Each module with a `main` prints its own table.

They time, and assert nothing about time. What they share with the tests lives under `tests`.
"""
