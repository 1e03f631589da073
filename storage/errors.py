"""What can go wrong with stored state. None of it says anything about a block's validity."""


class StorageError(Exception):
    """The disk or a database failed us."""


class Damaged(StorageError):
    """A stored record no longer matches its checksum."""


class DatadirInUse(StorageError):
    """Another process holds the data directory."""


class DatadirRefused(StorageError):
    """The directory is not one that we can use, and has been left untouched."""
