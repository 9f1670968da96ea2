"""Sums that each go to one rank: their values, their routes, and their overlap with its work."""

import threading
from collections import Counter
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hpcsim
from hpcsim.parallel import transports
from hpcsim.parallel.owned_sums import rounds_of


@pytest.fixture
def sums(way, monkeypatch):
    monkeypatch.setattr(transports, "PIECE_BYTES", 400)
    with closing(hpcsim.OwnedSums()) as sums:
        yield sums


@given(st.lists(st.tuples(st.sampled_from("abc"), st.booleans()), min_size=1), st.integers(0))
def test_each_part_arrives_once_and_one_message_leaves_each_other_host(ranks, pick):
    hosts, owner = [host for host, _ in ranks], pick % len(ranks)
    holders = {rank for rank, (_, holds) in enumerate(ranks) if holds}
    held, left = {rank: [rank] for rank in holders}, Counter()
    held.setdefault(owner, [])
    for messages in rounds_of(0, holders, owner, hosts):
        busy = [rank for each in messages for rank in each[1:]]
        assert len(busy) == len(set(busy))
        for _, source, target in messages:
            held[target] += held.pop(source)
            left[hosts[source]] += hosts[source] != hosts[target]
    assert {rank: sorted(parts) for rank, parts in held.items()} == {owner: sorted(holders)}
    assert +left == dict.fromkeys({hosts[rank] for rank in holders} - {hosts[owner]}, 1)


@pytest.mark.mpi
def test_each_owner_gets_the_sum_of_the_parts_that_ranks_hold(way, sums):
    random, found = np.random.default_rng(0), {}
    sizes, owners = [300, 1, 77, 300, 5, 40], random.integers(way.size, size=6).tolist()
    holds = random.random((6, way.size)) < [[1], [0], [0.5], [0.5], [0.5], [1]]
    parts = [random.integers(1000, size=(way.size, size)).astype("f4") for size in sizes]
    before = way.moved_bytes
    sums.run(
        *(sizes, owners, np.flatnonzero(holds[:, way.rank]).tolist()),
        lambda n: way.xp.array(parts[n][way.rank]),
        lambda n, total: found.update({n: hpcsim.default_context().to_host(total).tolist()}),
    )
    own = [n for n in range(6) if owners[n] == way.rank]
    assert found == {n: parts[n][holds[n]].sum(0).tolist() for n in own}
    senders = holds.sum(1) - holds[range(6), owners]
    assert way.moved_bytes - before == 4 * senders @ sizes


@pytest.mark.mpi
def test_the_next_sum_sets_out_while_its_owner_works_on_the_last(way, sums):
    asked, overlapped = threading.Event(), []

    def part(n):
        if n == 1:
            asked.set()
        return way.xp.ones(3, "f4")

    sums.run([3, 3], [0, 0], [0, 1], part, lambda *_: overlapped.append(asked.wait(20)))
    assert overlapped == [True, True] * (way.rank == 0)


@pytest.mark.mpi
def test_all_ranks_raise_the_first_items_failure_or_refuse_a_foreign_owner(way, sums):
    def use(n, total):
        raise hpcsim.InputError(f"item {n} is bad")

    with pytest.raises(hpcsim.InputError, match="item 0 is bad"):
        sums.run([1, 1], [way.size - 1, 0], [], None, use)
    with pytest.raises(hpcsim.InputError, match="needs an owner"):
        sums.run([1], [way.size], [], None, use)
