"""Arguments and presentation only."""
