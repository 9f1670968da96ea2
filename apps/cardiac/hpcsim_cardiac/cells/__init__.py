"""Cell models: from a Myokit model to a step in the kernel language."""
