"""Example cases, and the jobs that they run. Each uses the public names alone."""
