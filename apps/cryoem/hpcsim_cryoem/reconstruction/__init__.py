"""Turn weighted Fourier slices into maps."""
