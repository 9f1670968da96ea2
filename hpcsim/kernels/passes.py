"""Passes over the typed form: drop what is unused, and place fused multiply-adds."""

from collections import Counter, defaultdict

from hpcsim.kernels.form import EFFECTS, Block, Node, walk


def prune(body: Block) -> None:
    """Remove every node that no store, atomic or reduction depends on."""
    needs: dict[Node, list[Node]] = defaultdict(list)
    for node in walk(body):
        needs[node] += node.args
        if node.op == "assign":
            needs[node.args[0]].append(node)
        for block in node.blocks:
            for inner in block:
                needs[inner].append(node)
    pending = [node for node in walk(body) if node.op in EFFECTS]
    live = set(pending)
    while pending:
        fresh = set(needs[pending.pop()]) - live
        live |= fresh
        pending += fresh
    for block in [body, *(block for node in walk(body) for block in node.blocks)]:
        block[:] = [node for node in block if node in live]


def fuse_multiply_adds(body: Block) -> None:
    """Join each product that is used once to the sum that uses it.

    The compilers are told to fuse nothing, so that every schedule rounds in the same places.
    """
    uses = Counter(argument for node in walk(body) for argument in node.args)
    for block in [body, *(block for node in walk(body) for block in node.blocks)]:
        fused: Block = []
        for node in block:
            if node.op in ("add", "sub") and node.kind == "real":
                fused += _fuse(node, uses)
            fused.append(node)
        block[:] = fused
    prune(body)


def _fuse(node: Node, uses: Counter[Node]) -> list[Node]:
    """Rewrite a sum or difference in place, and give any node that it now needs."""
    for side in (1, 0):
        product, other = node.args[side], node.args[1 - side]
        if product.op == "mul" and uses[product] == 1:
            terms = [*product.args, other]
            extra = []
            if node.op == "sub":
                negated = 0 if side == 1 else 2
                terms[negated] = Node("neg", "real", (terms[negated],))
                extra.append(terms[negated])
            node.op, node.args = "fma", tuple(terms)
            return extra
    return []
