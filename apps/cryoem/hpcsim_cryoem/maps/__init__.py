"""Filters, masks and correlations of maps."""
