"""Which values are the same in all lanes of a vector, and which count up by one."""

from dataclasses import dataclass, field

from hpcsim.kernels.form import Block, Node


@dataclass
class Lanes:
    """A node in neither set is uniform. `counting` ones are varying too."""

    varying: set[Node] = field(default_factory=set)
    counting: set[Node] = field(default_factory=set)


def classify(body: Block) -> Lanes:
    lanes = Lanes()
    while True:  # A variable may turn out to vary after a read of it has been seen.
        known = len(lanes.varying)
        lanes.counting.clear()
        _visit(body, lanes, diverged=False)
        if len(lanes.varying) == known:
            return lanes


def _visit(block: Block, lanes: Lanes, diverged: bool) -> None:
    for node in block:
        varying = [each for each in node.args if each in lanes.varying]
        for inner in node.blocks:
            _visit(inner, lanes, diverged or bool(varying))
        if node.op == "assign":
            if diverged or varying:
                lanes.varying.add(node.args[0])
        elif node.op == "position" or (node.op == "index" and node.detail == 2):
            lanes.varying.add(node)
            lanes.counting.add(node)
        elif node.op == "first_lane":
            continue
        elif varying or node.op in ("load", "atomic"):
            lanes.varying.add(node)
            shifted = node.op == "add" or (node.op == "sub" and varying == [node.args[0]])
            if shifted and len(varying) == 1 and varying[0] in lanes.counting:
                lanes.counting.add(node)
