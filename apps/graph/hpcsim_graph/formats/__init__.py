"""The files that hold graphs and their results."""
