"""From the Python source of a kernel to its typed form."""
