"""Scanning: the pyramid, the contract of a stage, and merging."""
