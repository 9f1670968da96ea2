"""Fields that one run stores, with their bits and in global order, for another to start from."""

from pathlib import Path
from typing import Any

from hpcsim.errors import InputError
from hpcsim.parallel.field import Field
from hpcsim.parallel.redistribute import Spread
from hpcsim.storage.checkpoint import open_checkpoint


class SavedFields:
    """A file of `Output.save_fields`. Opening it is not collective, and reads only `notes`."""

    def __init__(self, path: Path) -> None:
        if not path.is_file():
            raise InputError(f"{path}: there is no such file")
        try:
            self._stored = open_checkpoint(path)
        except InputError as error:
            raise _without_advice(error) from None
        if "saved" not in self._stored.notes:
            raise InputError(f"{path} is a run's own checkpoint, which only --restart takes up")
        self.notes: dict[str, Any] = self._stored.notes["saved"]

    def read(self, name: str, field: Field) -> None:
        """Collective. The field must have the shape and the type that were saved."""
        path, array = self._stored.path, self._stored.arrays.get(name)
        if array is None or (array.shape, array.dtype) != (field.shape, field.dtype):
            held = "lacks it" if array is None else f"has {array.dtype} of shape {array.shape}"
            raise InputError(f"{name} is {field.dtype} of shape {field.shape}, but {path} {held}")
        try:
            with field.edit() as view:
                self._stored.read(name, Spread.of(field, view), field.context)
        except InputError as error:
            raise _without_advice(error) from None


def _without_advice(error: InputError) -> InputError:
    """A checkpoint's messages end with what to do about a restart."""
    return InputError(str(error).rpartition(": ")[0])
