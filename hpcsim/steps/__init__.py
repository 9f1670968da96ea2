"""Launching kernels: overlap with the exchange, reductions, and recorded steps."""
