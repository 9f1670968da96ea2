"""Networks: edges shared among ranks and devices, and the programs that run on them."""
