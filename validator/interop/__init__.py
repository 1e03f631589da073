"""This validator behind other projects' interfaces, for differential testing."""
