"""Errors that a user can mend. Each message names the cause and the fix."""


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
