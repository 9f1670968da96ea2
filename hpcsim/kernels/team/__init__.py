"""Team kernels: one launch whose threads all run the same function, and meet at barriers."""
