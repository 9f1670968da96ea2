"""Files that start as text and may go on in binary, so that no line's end can be rewritten."""

import codecs
from pathlib import Path

import hpcsim


def read_headed(path: Path) -> bytes:
    """Without any byte-order mark or blanks that an editor has put first."""
    content = hpcsim.read_bytes(path).removeprefix(codecs.BOM_UTF8).lstrip()
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise hpcsim.InputError(f"{path}: it is UTF-16 text: save it as UTF-8")
    return content if b"\n" in content or b"\0" in content else content.replace(b"\r", b"\n")
