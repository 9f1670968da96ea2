"""Graph analytics as sparse-matrix operations."""

import hpcsim

app = hpcsim.App(description="Graph analytics: searches, ranks, components and cores.", jobs={})
