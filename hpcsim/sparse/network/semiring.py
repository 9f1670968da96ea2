"""Masked products of a network with a dense or a sparse vector, over any semiring."""

from typing import Any

from hpcsim.errors import InputError
from hpcsim.parallel.collectives import agree
from hpcsim.parallel.field import Field
from hpcsim.sparse.network.driver import Driver
from hpcsim.sparse.network.lists import append, meet
from hpcsim.sparse.network.messages import mark
from hpcsim.sparse.network.network import Network
from hpcsim.sparse.network.program import VertexProgram
from hpcsim.sparse.network.rules import DUE, DUE_AT, ROUND, Run, UserFunction, varied
from hpcsim.sparse.network.spread import each
from hpcsim.steps.team import Team
from hpcsim.steps.values import Subset

# Marks hold the number of a round, and are cleared before those numbers come again.
_MOST_ROUNDS = 2**29


def _times(value: Any, weight: Any) -> Any:
    return value * weight


def _item_of(vertex: int, total: Any, vector_x: Any) -> Any:
    return vector_x[vertex]


class Semiring:
    """`combine` is "sum", "min", "max", or a function of two numbers with its `identity`.

    `multiply(value, weight)` is the term of one edge.
    """

    def __init__(
        self,
        combine: str | UserFunction = "sum",
        multiply: UserFunction = _times,
        identity: float | None = None,
    ) -> None:
        self._program = VertexProgram(
            combine=combine, send=multiply, apply=_item_of, identity=identity
        )

    def product(
        self,
        network: Network,
        y: Field,
        x: Field,
        *,
        mask: Field | None = None,
        among: Subset | None = None,
        changed: Subset | None = None,
        **arguments: Any,
    ) -> None:
        """Collective. For each edge from v to w, combine `multiply(x[v], weight)` into `y[w]`.

        Only the v `among` a subset count, and the w where `mask` is not zero. `changed` is set to
        the w whose item has changed. `arguments` are the functions' further ones.
        """
        if not isinstance(x, Field) or x.components:
            raise InputError("x must be a field with no components: use network.field()")
        options = {"network", "y", "x", "mask", "among", "changed"}
        driver = self._program.driver(network, y, {**arguments, "vector_x": x}, mask, options)
        if x.dtype != y.dtype:
            raise InputError(f"x and y must have one dtype, not {x.dtype} and {y.dtype}")
        driver.rules = varied(driver.rules, withdraws=True)
        driver.run = driver.run._replace(rules=driver.rules)
        agree(network.context, _problem(network, among, changed), "a product")
        now, number = driver.now, _prepare(driver)
        now[ROUND] = number
        sparse = None if among is None else (among.storage, among.count)
        driver.launch(_take_vector, sparse)
        now[ROUND] += 1
        driver.multiply(*driver.act(0))
        y.storage.fresh = frozenset()
        if changed is not None:
            count = now[DUE] - now[DUE_AT]
            changed.storage[:count] = network.context.xp.asarray(
                driver.run.lists[now[DUE_AT] : now[DUE]]
            )
            changed.count.fill(count)
        network.kept["products"] = (driver.dtype, driver.rules.identity), number + 2


def _problem(network: Network, among: Subset | None, changed: Subset | None) -> str | None:
    if not all(each is None or isinstance(each, Subset) for each in (among, changed)):
        return "among and changed must be subsets"
    if changed is not None and changed.capacity < network.owned:
        return f"changed needs room for all of this rank's {network.owned} vertices"
    places: Any = () if among is None else among.storage[: int(among.count[0])]
    if len(places) and not 0 <= int(places.min()) <= int(places.max()) < network.owned:
        return f"among must hold places in this rank's fields, below {network.owned}"
    return None


def _prepare(driver: Driver) -> int:
    """Gives a round that no mark holds. A product leaves all as the next one needs it."""
    kind, number = driver.network.kept.pop("products", (None, 0))
    if kind == (driver.dtype, driver.rules.identity) and number < _MOST_ROUNDS:
        return number
    driver.run.outbox.fill(driver.rules.identity)
    driver.run.marks.fill(0)
    return 0


def _take_vector(team: Team, run: Run, sparse: Any) -> None:
    each(team, run.owned if sparse is None else sparse[1][0], 1, _take_item, team, run, sparse)
    meet(team, run)


def _take_item(index: int, _: int, team: Team, run: Run, sparse: Any) -> None:
    vertex = index if sparse is None else sparse[0][index]
    if sparse is None or mark(run, vertex):
        append(team, run, DUE, vertex, True)
