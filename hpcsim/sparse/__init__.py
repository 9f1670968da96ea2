"""Distributed sparse matrices, and the kernels that run over their rows."""
