"""Features: what a classifier sees of a window."""
