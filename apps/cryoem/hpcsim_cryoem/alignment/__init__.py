"""Find how likely each pose, shift and class is for a particle."""
