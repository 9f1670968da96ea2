"""Box grids, split over the ranks, and their boundaries."""
