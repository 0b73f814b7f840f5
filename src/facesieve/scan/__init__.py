"""Searching an image: the pyramid, the interface of a stage, and the merging of overlapping candidates."""
