"""The command `info`."""

from collections import Counter

import click

from hpcsim.cli.options import DEVICE, TRANSPORT
from hpcsim.devices.cache import cache_folder, can_keep
from hpcsim.errors import InputError
from hpcsim.jobs.discovery import app_names
from hpcsim.jobs.sizing import format_bytes
from hpcsim.parallel.context import Context
from hpcsim.parallel.world import library_name, world
from hpcsim.version import VERSION


@click.command(params=[DEVICE, TRANSPORT])
def info(device: str, transport: str) -> None:
    """Show the ranks, hosts, threads, GPUs, MPI and transport that a run would use."""
    from hpcsim.devices import openmp

    context = Context(device, transport=transport)
    own, on_gpu = context.device, context.device.target.kind == "gpu"
    ranks = context.allgather(
        (context.host, own.identity, context.threads, own.name, own.free_bytes())
    )
    try:
        mpi = library_name(world().mpi)
    except InputError as missing:
        mpi, carrier = f"one rank only, since {missing}", "none"
    else:
        carrier = f"{context.transport.name} ({context.transport.reason})"
    if context.rank:
        return
    sharers = Counter(each[:2] for each in ranks)
    runtime = openmp.runtime()
    print(f"hpcsim     {VERSION}, with apps: {', '.join(app_names()) or 'none'}")
    print(f"ranks      {context.size}, on {', '.join(dict.fromkeys(each[0] for each in ranks))}")
    print(f"device     {own.target.kind} ({context.reason})")
    print(
        f"threads    {context.threads} a rank, "
        + (f"by OpenMP ({runtime[0]})" if runtime else "by Python (no OpenMP library was found)")
    )
    print(f"MPI        {mpi}")
    print(f"transport  {carrier}")
    remedy = " cannot be written, so every run compiles anew: set HPCSIM_CACHE_DIR"
    print(f"cache      {cache_folder()}{remedy * (not can_keep(cache_folder()))}")
    for rank, (host, identity, threads, name, free) in enumerate(ranks):
        shared = f", shared by {sharers[host, identity]} ranks" * (sharers[host, identity] > 1)
        where = f"GPU {identity}" if on_gpu else f"{threads} thread{'s' * (threads > 1)}"
        print(f"rank {rank:<5} {host}: {where}, {name}, {format_bytes(free)} free{shared}")
