"""Lanes, their artifacts, and the checks that admit them as evidence."""
