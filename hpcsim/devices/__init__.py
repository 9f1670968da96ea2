"""CPU and GPU behind one interface: arrays, streams, compilers and the compile cache."""
