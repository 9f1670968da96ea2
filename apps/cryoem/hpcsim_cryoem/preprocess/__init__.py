"""From movies to particles: motion, the CTF, picking and extraction."""
