"""Lanes, their artifacts, the script corpus and blockers, and what is admitted and reported from them."""
