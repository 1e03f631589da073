"""Side-by-side runs against Bitcoin Core."""
