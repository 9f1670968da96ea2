"""From a movie to a micrograph: the camera's faults, the drift, and the weighted sum."""
