"""The kernel language: a subset of Python is read into a typed form, which becomes LLVM or CUDA."""
