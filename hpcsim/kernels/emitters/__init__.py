"""From the typed form and a schedule to source for a compiler."""
