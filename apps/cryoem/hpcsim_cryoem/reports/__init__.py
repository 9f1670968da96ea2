"""The page that each job writes."""
