"""Kernels that the model is not fitted to. No constant or rule may be chosen by their errors."""
