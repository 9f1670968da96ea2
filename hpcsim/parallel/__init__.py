"""Ranks: their context, what each one owns, and the exchange of ghosts."""
