"""What is measured in a run of tissue, and its report."""
