"""Explains single transactions: reads them as people hold them, judges them, and says what is wrong.

The rules themselves are in `script`, `consensus` and `policy`. Nothing here changes a chain or a pool.
"""
