"""Errors that a user can mend. Each message names the cause and the fix."""

import contextlib
import errno
import os
import sqlite3
from collections.abc import Iterator

_FREE_SPACE = "Free some space, or use a folder on another disk, and run it again."


class BiasTasksError(Exception):
    """Base of every error that the command lines print without a traceback."""


class DataError(BiasTasksError, ValueError):
    """A benchmark or a user's file cannot be obtained or read."""


class OptionError(BiasTasksError, ValueError):
    """An option is unknown or has a value that cannot be used."""


class BackendError(BiasTasksError, RuntimeError):
    """The model cannot do what the task needs, or its service failed."""


class RunError(BiasTasksError, ValueError):
    """A saved run cannot be read or compared."""


class StorageError(BiasTasksError, OSError):
    """A file cannot be written, as when the disk is full."""


@contextlib.contextmanager
def storing(path: str | os.PathLike[str] | None = None) -> Iterator[None]:
    """Raise what the disk refuses as a `StorageError`. `path` is for errors that name no file, as SQLite's do not."""
    try:
        yield
    except BiasTasksError:
        raise
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise StorageError(f"{error}. Check the path, its permissions and the free space.") from None
        file = error.filename or path or "a file"
        raise StorageError(f"The disk is full, so {file} cannot be written. {_FREE_SPACE}") from None
    except sqlite3.OperationalError as error:
        if "disk" not in str(error):
            raise
        raise StorageError(
            f"The disk is probably full, since {path or 'the cache'} cannot be written ({error}). {_FREE_SPACE}"
        ) from None
