"""Particles with known poses, and the maps that they come from."""
