"""Read a model's file whole, with what a CellML file imports from its neighbours copied in.

Myokit reads no imports. Nothing is fetched from a network, and no XML entity is expanded.
"""

import copy
import itertools
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from lxml import etree

from hpcsim_cardiac.cells.equations import ModelError

_LARGEST_BYTES = 32 * 2**20
_MOST_IMPORTS = 500
_ONE_ZERO, _ONE_ONE = (b"http://www.cellml.org/cellml/1.%d#" % minor for minor in (0, 1))
_ENDS = ("component_1", "component_2")


def is_xml(content: bytes) -> bool:
    return content.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"<")


def read_whole(path: Path) -> bytes:
    content = _read(path)
    if not is_xml(content) or tree(content).find("{*}import") is None:
        return content
    return bytes(etree.tostring(_flattened(path, (), itertools.count())))


def tree(content: bytes) -> Any:
    parser = etree.XMLParser(remove_comments=True, remove_pis=True, resolve_entities=False)
    try:
        return etree.fromstring(content.lstrip(), parser)
    except etree.XMLSyntaxError as error:
        raise ModelError(f"its XML is broken: {error.msg}") from None


def _read(path: Path) -> bytes:
    if path.stat().st_size > _LARGEST_BYTES:
        raise ModelError(f"it is over {_LARGEST_BYTES >> 20} MiB, too large for a cell model")
    return path.read_bytes()


def _flattened(path: Path, importers: tuple[Path, ...], numbers: Any) -> Any:
    root = tree(_read(path).replace(_ONE_ZERO, _ONE_ONE))  # Version 1.1 includes 1.0.
    for element in root.findall("{*}import"):
        link = element.get("{http://www.w3.org/1999/xlink}href", "")
        if urlsplit(link).scheme or urlsplit(link).netloc:
            raise ModelError(
                f"it imports {link}, and only local files are read: "
                "put a copy beside it, and import that by its relative path"
            )
        target, chain = (path.parent / unquote(link)).resolve(), (*importers, path.resolve())
        if not target.is_file():
            raise ModelError(f"it imports {link}, which is not a file")
        if target in chain or (number := next(numbers)) > _MOST_IMPORTS:
            raise ModelError(f"its imports go round in a circle, or are too many, at {link}")
        try:
            other = _flattened(target, chain, numbers)
            if other.tag != root.tag:
                raise ModelError("it is not of the same version of CellML")
            _copy_in(root, element, other, f"import{number}_")
        except ModelError as error:
            raise ModelError(f"in {link}: {error}") from None
        root.remove(element)
    return root


def _copy_in(root: Any, wanted: Any, other: Any, prefix: str) -> None:
    space = f"{{{etree.QName(root).namespace}}}"
    units = {each.get("name") for each in other.findall(f"{space}units")}
    for each in other.iter(etree.Element):
        for key in ("units", f"{space}units", *["name"] * (each.tag == f"{space}units")):
            if each.get(key) in units:
                each.set(key, prefix + each.get(key))
    root.extend(other.findall(f"{space}units") + other.findall("{*}RDF"))
    for each in wanted.findall(f"{space}units"):
        if each.get("units_ref") not in units:
            raise ModelError(f"it has no units named {each.get('units_ref')}")
        alias = etree.SubElement(root, f"{space}units", name=each.get("name", ""))
        etree.SubElement(alias, f"{space}unit", units=prefix + each.get("units_ref"))
    for each in wanted.findall(f"{space}component"):
        _copy_component(root, other, each.get("component_ref"), each.get("name", ""), space)


def _copy_component(root: Any, other: Any, old: str, new: str, space: str) -> None:
    """With all that it encapsulates, and the connections among them."""
    components = {each.get("name"): each for each in other.findall(f"{space}component")}
    taken = {each.get("name") for each in root.iter(f"{space}component")}
    links = [
        (ref.getparent().get("component"), ref.get("component"))
        for group in other.findall(f"{space}encapsulation") + other.findall(f"{space}group")
        if group.tag.endswith("encapsulation")
        or group.find(f"{space}relationship_ref[@relationship='encapsulation']") is not None
        for ref in group.iter(f"{space}component_ref")
    ]
    names, family = {old: new}, [old]
    for parent in family:
        if parent not in components:
            raise ModelError(f"it has no component named {parent}")
        _append(root, components[parent]).set("name", names[parent])
        for child in (child for above, child in links if above == parent and child not in names):
            names[child] = f"{new}_{child}" if child in taken else child
            family.append(child)
            _encapsulate(root, names[parent], names[child], space)
    for connection in other.findall(f"{space}connection"):
        # Version 2.0 names the ends on the connection itself, and 1.1 on an element within it.
        within = "." if connection.get(_ENDS[0]) else f"{space}map_components"
        ends = connection.find(within)
        if ends is not None and all(ends.get(end) in names for end in _ENDS):
            copied = _append(root, connection).find(within)
            copied.attrib.update({end: names[ends.get(end)] for end in _ENDS})


def _encapsulate(root: Any, parent: str, child: str, space: str) -> None:
    if space.endswith("2.0#}"):
        if (group := root.find(f"{space}encapsulation")) is None:
            group = etree.SubElement(root, f"{space}encapsulation")
    else:
        group = etree.SubElement(root, f"{space}group")
        etree.SubElement(group, f"{space}relationship_ref", relationship="encapsulation")
    refs = (each for each in group.iter(f"{space}component_ref") if each.get("component") == parent)
    if (above := next(refs, None)) is None:
        above = etree.SubElement(group, f"{space}component_ref", component=parent)
    etree.SubElement(above, f"{space}component_ref", component=child)


def _append(root: Any, element: Any) -> Any:
    """A copy, without the ids that the document has already."""
    ids, copied = set(root.xpath("//@*[local-name() = 'id']")), copy.deepcopy(element)
    for each in copied.xpath("descendant-or-self::*/@*[local-name() = 'id']"):
        if each in ids:
            del each.getparent().attrib[each.attrname]
    root.append(copied)
    return copied
