"""The jobs: settings, estimates and results."""
