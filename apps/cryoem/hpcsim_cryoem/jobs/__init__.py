"""One file a job, and the settings that they share."""
