"""What can go wrong with stored state. None of it says anything about a block's validity."""

REBUILD_ADVICE = "run `t4node rebuild` with the same --network and --datadir"


class StorageError(Exception):
    """The disk or a database failed us."""


class Damaged(StorageError):
    """A block or its undo data no longer matches its checksum. The rest of the directory can be used."""


class StateDamaged(StorageError):
    """A database or the marker cannot be trusted, and must be made again from the stored blocks."""

    def __str__(self) -> str:
        return f"{self.args[0]}; {REBUILD_ADVICE}"


class DatadirInUse(StorageError):
    """Another process holds the data directory."""


class DatadirRefused(StorageError):
    """The directory is not one that we can use, and has been left untouched."""
