"""Products and vertex programs give what NumPy and SciPy do, wherever the edges lie."""

import functools
import math

import numpy as np
import pytest
import scipy.sparse
from scipy.sparse import csgraph

import hpcsim
from hpcsim.sparse.network.pace import Pace

COUNT = 2500


@functools.cache
def matrix():
    """Directed, with hubs at both ends of edges, and enough of them for a team of threads."""
    rng = np.random.default_rng(0)
    names = rng.permutation(COUNT)
    ends = names[(COUNT * rng.random((2, 90_000)) ** 5).astype(int)]
    found = scipy.sparse.csr_array((np.ones(90_000, np.float32), ends), (COUNT, COUNT))
    found.data[:] = rng.integers(1, 64, found.nnz)
    return found


def network_of(edges, **options):
    return hpcsim.Network(edges.indptr, edges.indices, edges.data, **options)


@functools.cache
def shared(context):
    return network_of(matrix(), context=context)


@pytest.fixture
def network(context):
    return shared(context)


def gathered(field):
    return field.context.once(lambda whole: whole, field.gather())


def either(first, second):
    return first | second


def shifted(value, weight):
    return value << int(weight) % 8


def plus(value, weight):
    return value + weight


SEMIRINGS = {
    "plus times": (hpcsim.Semiring(), np.add, np.multiply, "f4", 0),
    "max plus": (hpcsim.Semiring("max", plus), np.maximum, np.add, "f8", -math.inf),
    "or shift": (
        hpcsim.Semiring(either, shifted, identity=0),
        np.bitwise_or,
        lambda x, w: x << w.astype(int) % 8,
        "i8",
        0,
    ),
}


@pytest.mark.mpi
@pytest.mark.parametrize("name", SEMIRINGS)
def test_a_masked_product_is_the_same_pushed_or_pulled(network, name):
    semiring, combine, multiply, dtype, identity = SEMIRINGS[name]
    rng, edges, ids = np.random.default_rng(1), matrix().tocoo(), network.layout.ids
    for share in (1, 0.01, 0.7, 0, 0.01):
        x = rng.integers(1, 99, COUNT) * (-1 if name == "max plus" else 1)
        before = np.where(rng.random(COUNT) < 0.5, identity, x[::-1]).astype(dtype)
        chosen, wanted = rng.random(COUNT) < share, rng.random(COUNT) < 0.8
        y, changed = network.field(before), hpcsim.Subset(capacity=len(ids))
        among = hpcsim.Subset(np.flatnonzero(chosen[ids]).repeat(2))
        vector, mask = network.field(x, dtype), network.field(wanted)
        semiring.product(network, y, vector, mask=mask, among=among, changed=changed)
        taken, expected = chosen[edges.row] & wanted[edges.col], before.copy()
        combine.at(expected, edges.col[taken], multiply(x[edges.row], edges.data)[taken])
        assert np.array_equal(gathered(y), expected)
        assert np.array_equal(np.sort(changed.indices()), np.flatnonzero((expected != before)[ids]))


@pytest.mark.mpi
def test_a_dense_product_is_the_transposes(network):
    x = np.random.default_rng(2).integers(-9, 9, COUNT).astype(np.float32)
    y = network.field()
    SEMIRINGS["plus times"][0].product(network, y, network.field(x))
    assert np.array_equal(gathered(y), matrix().T @ x)


def one_path(vertex, ids, source):
    return 1.0 if ids[vertex] == source else 0.0


def keep_first(vertex, total, round_number, paths, hops, found):
    if paths[vertex]:
        return 0.0
    paths[vertex], hops[vertex] = total, round_number
    found.add(1)
    return total


def has_enough(found, enough):
    return found.value >= enough


@pytest.mark.mpi
def test_rounds_stay_in_step_so_shortest_paths_can_be_counted(network):
    program = hpcsim.VertexProgram(
        start=one_path, apply=keep_first, combine="sum", until=has_enough
    )
    fronts, seen = [np.arange(COUNT) == 7], np.zeros(COUNT, bool)
    while fronts[-1].any():
        seen |= fronts[-1] > 0
        fronts.append((matrix() != 0).T.astype(float) @ fronts[-1] * ~seen)
    sizes = np.count_nonzero(fronts, axis=1)
    for enough, rounds, last in ((COUNT, None, None), (sizes[2], None, 2), (COUNT, 1, 1)):
        paths, hops, found = network.field(), network.field(dtype=np.int16), hpcsim.Sum()
        named = {"paths": paths, "hops": hops, "found": found, "enough": enough}
        made = program(network, network.field(), rounds=rounds, ids=network.ids, source=7, **named)
        expected = np.array(fronts[: last and last + 1])
        assert np.array_equal(gathered(paths), expected.sum(axis=0))
        assert np.array_equal(gathered(hops), expected.argmax(axis=0))
        assert last is None or (made, found.value) == (last, sizes[last])


def whole_plus(value, weight):
    return value + int(weight)


def test_a_loop_goes_on_across_launches_and_bands_may_be_whole(context):
    length = 40_000
    chain = scipy.sparse.diags_array([3.0], offsets=[1], shape=(length, length)).tocsr()
    network, top = network_of(chain), np.iinfo(np.int32).max
    total = network.field(np.where(np.arange(length), top, 0), np.int32)
    program = hpcsim.VertexProgram(send=whole_plus, combine="min", ordered=True)
    assert program(network, total, width=2) == length
    assert np.array_equal(total.gather(), 3 * np.arange(length))


def flag_arrival(vertex, total, ids, goal, arrived):
    if ids[vertex] == goal:
        arrived[0] = 1
    return total


def has_arrived(arrived):
    return arrived[0]


def test_until_may_read_what_apply_writes(context):
    length, goal = 60_000, 300
    network = network_of(scipy.sparse.eye_array(length, k=1, dtype="f4").tocsr())
    total = network.field(np.where(np.arange(length), math.inf, 0), np.float32)
    functions = {"send": plus, "apply": flag_arrival, "until": has_arrived}
    program = hpcsim.VertexProgram(combine="min", eager=True, **functions)
    arrived = context.xp.zeros(1, "i4")
    assert program(network, total, ids=network.ids, goal=goal, arrived=arrived) == goal


@pytest.mark.parametrize(("team_round", "lone_round"), [(3e-3, 1e-5), (2e-6, 1e-5), (4e-5, 2e-4)])
def test_a_cpu_soon_keeps_to_the_quicker_of_its_team_and_one_thread(team_round, lone_round):
    pace, rounds, spent = Pace(), 0, 0.0
    while rounds < 100_000:
        seconds = pace.rounds * (lone_round if pace.alone else team_round)
        rounds, spent = rounds + pace.rounds, spent + seconds
        pace.note(seconds, 1000 * pace.rounds)
    assert spent < 1.3 * rounds * min(team_round, lone_round)


def scaled(value, weight, scale):
    return value * weight * scale


def keep(vertex, total, result):
    result[vertex] = total
    return total


def test_edges_beyond_the_gpus_memory_are_read_on_the_host(context, monkeypatch):
    monkeypatch.setattr(context.device, "stands_for", "gpu")
    edges = matrix()
    network = network_of(edges, gpu_memory_bytes=35 * COUNT + 8 * edges.nnz)
    assert 0.4 < network.gpu_share < 0.5
    result, expected = network.field(), np.ones(COUNT)
    power = hpcsim.VertexProgram(send=scaled, apply=keep, combine="sum", dense=True)
    power(network, network.field(1), rounds=5, result=result, scale=1e-3)
    for _ in range(5):
        expected = 1e-3 * edges.T @ expected
    np.testing.assert_allclose(result.gather(), expected, rtol=1e-5)
    distances = network.field(np.where(np.arange(COUNT), math.inf, 0), np.float32)
    hpcsim.VertexProgram(send=plus, combine="min")(network, distances)
    assert np.array_equal(distances.gather(), csgraph.dijkstra(edges, indices=0))
    with pytest.raises(hpcsim.InputError, match="vertices alone need"):
        network_of(edges, gpu_memory_bytes=1000)


def peeks(vertex, total, other):
    return other[other[vertex]]


def halves(vertex, total):
    return total / 2


def forgets(vertex, total):
    pass


def overruns(vertex, total, other):
    return other[total + 2]


def test_faults_in_a_program_name_their_place(network):
    def run(apply, **named):
        hpcsim.VertexProgram(apply=apply, combine="min")(network, network.field(1, "i4"), **named)

    with pytest.raises(hpcsim.KernelError, match=r"test_network.*peeks uses the field other away"):
        run(peeks, other=network.ids)
    with pytest.raises(hpcsim.KernelError, match="halves must return one int32, not a real"):
        run(halves)
    with pytest.raises(hpcsim.KernelError, match="forgets must return one int32, not None"):
        run(forgets)
    with pytest.raises(hpcsim.KernelError, match=r"test_network.*outside the array other"):
        run(overruns, other=network.context.xp.zeros(3, "i4"))
    with pytest.raises(hpcsim.InputError, match="would drop some terms"):
        hpcsim.VertexProgram(combine="sum", once=True)
    with pytest.raises(hpcsim.InputError, match="one dtype, not int32 and float32"):
        hpcsim.Semiring().product(network, network.field(), network.ids)
    with pytest.raises(hpcsim.InputError, match="needs other"):
        run(peeks)
    with pytest.raises(hpcsim.InputError, match="takes spare"):
        run(halves, spare=1)
    with pytest.raises(hpcsim.InputError, match="other is not a field of this network"):
        run(peeks, other=hpcsim.IndexLayout(range(3)).field())


def is_same(first, second):
    return first == second


def item(of, at):
    return of[at]


def started(network, body):
    source = f"def start(vertex, ids, table):\n    {body}\n"
    start = hpcsim.function_from_source(source, {"is_same": is_same, "item": item})
    total, table = network.field(dtype="i4"), network.context.xp.arange(COUNT, dtype="i4")
    program = hpcsim.VertexProgram(start=start, combine="min")
    program(network, total, rounds=0, ids=network.ids, table=table)
    return gathered(total)


@pytest.mark.parametrize(
    "body",
    [
        "return vertex",
        "return 0 if vertex == 7 else 1",
        "return 0 if vertex else 1",
        "return is_same(vertex, 7)",
        "return int(vertex)",
        "return ids[vertex + 1]",
        "return table[vertex]",
        "return item(table, vertex)",
        "table[vertex] = 1; return 0",
        "table[vertex] += 1; return 0",
    ],
)
def test_a_vertex_is_not_taken_for_its_number(network, body):
    with pytest.raises(hpcsim.KernelError, match=r"line \d.*write ids\[vertex\]"):
        started(network, body)


@pytest.mark.mpi
def test_a_vertex_indexes_fields_under_any_name_and_its_number_indexes_arrays(network):
    found = started(network, "own = vertex; return table[item(ids, own)]")
    assert np.array_equal(found, np.arange(COUNT))


@pytest.mark.parametrize("name", ["rounds", "width", "mask", "among", "changed"])
def test_a_parameter_cannot_be_named_as_an_option_of_the_call(network, name):
    send = hpcsim.function_from_source(f"def send(value, weight, {name}):\n    return {name}\n")
    with pytest.raises(hpcsim.InputError, match=f"{name} is an option of the call"):
        if name in ("among", "changed"):
            hpcsim.Semiring("min", send).product(network, network.field(), network.field())
        else:
            hpcsim.VertexProgram(send=send, combine="min")(network, network.field())


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (([0, 2, 1], [0]), "must rise from 0 to 1"),
        (([0, 1], [1]), "from 0 to 0"),
        (([0, 1], [0.5]), "list of integers"),
        (([0, 1], [0], [1, 2]), "1 real numbers"),
    ],
)
def test_arrays_that_are_no_graph_are_refused(arrays, message):
    with pytest.raises(hpcsim.InputError, match=message):
        hpcsim.Network(*arrays)
