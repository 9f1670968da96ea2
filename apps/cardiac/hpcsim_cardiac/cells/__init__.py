"""Cell models: from a CellML or Myokit file to a step in the kernel language."""
