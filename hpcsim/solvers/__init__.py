"""Iterative solvers, over any operator."""
