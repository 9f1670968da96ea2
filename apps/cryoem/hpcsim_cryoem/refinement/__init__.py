"""The iterations that classification and refinement share."""
