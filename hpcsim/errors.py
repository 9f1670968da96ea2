"""The errors that hpcsim explains in words. Any other exception keeps its traceback."""


class Error(Exception):
    """A failure with a known cause. The command prints the message and exits with `status`."""

    status = 1


class InputError(Error, ValueError):
    """A case, an argument or a launch that cannot work."""

    status = 2


class KernelError(InputError):
    """A kernel that is outside the language, or that cannot run on its arguments."""


class NotFiniteError(Error, ArithmeticError):
    """A run's state became NaN or infinite."""


class SolveError(Error, ArithmeticError):
    """An iterative solver did not reach its tolerance. Every rank raises it."""


class WriteError(Error):
    """A file that the ranks write together could not be written. Every rank raises it."""


class Stopped(Error):
    """A run was asked to stop, or reached its time limit, and can be restarted where it stopped."""

    status = 75
