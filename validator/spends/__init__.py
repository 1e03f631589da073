"""Explains single transactions: reads them as people hold them, judges them, and says what is wrong.

It leaves out the rules, which are in `script`, `consensus` and `policy`, and it changes no chain and no pool.
"""
