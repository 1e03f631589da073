"""Network parameters as data; header, transaction and block rules as pure functions."""
