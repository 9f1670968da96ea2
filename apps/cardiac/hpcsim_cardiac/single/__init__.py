"""The job `cardiac.cell`: single cells, their restitution, and populations of them."""
