"""A context for each transport."""

import functools
import os
from unittest import mock

import pytest

import hpcsim

gpu = functools.partial(pytest.param, marks=pytest.mark.gpu)
WAYS = [("cpu", "staged"), *(gpu(("gpu", name)) for name in ("staged", "cuda-mpi", "nccl"))]


@functools.cache
def opened(device, transport):
    context = hpcsim.Context(device, transport=transport)
    # NCCL lets ranks share a GPU only if it takes them for different hosts.
    apart = {
        "NCCL_HOSTID": f"rank{context.rank}",
        "NCCL_SOCKET_IFNAME": "lo",
        "NCCL_IB_DISABLE": "1",
    }
    with mock.patch.dict(os.environ, apart):
        try:
            assert context.transport.name == transport
        except hpcsim.InputError as unfit:
            assert "does not say that it is CUDA-aware" in str(unfit) or "installed" in str(unfit)
            return str(unfit)
    return context


@pytest.fixture(params=WAYS, ids="-".join)
def way(request):
    if isinstance(context := opened(*request.param), str):
        pytest.skip(context)
    with context.as_default():
        yield context
