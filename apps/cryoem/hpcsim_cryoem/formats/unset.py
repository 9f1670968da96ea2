"""RELION writes -1 for an option that is not in use."""

from pydantic import BeforeValidator


def unset_is(meaning: float | None, *also: float) -> BeforeValidator:
    """For a key in which -1, and any value in `also`, stands for `meaning`."""
    return BeforeValidator(lambda value: meaning if value in (-1, *also) else value)


UNSET = unset_is(None)
