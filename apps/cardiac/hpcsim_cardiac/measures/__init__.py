"""What is measured in a run, and its picture."""
