"""Jobs: their definition, discovery, case files, and the loop that runs them."""
