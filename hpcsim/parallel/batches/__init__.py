"""Batches of data, read ahead and handed to the lanes and ranks that fall idle."""
