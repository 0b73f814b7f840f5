"""Choosing, cutting and augmenting the patches that stages learn from."""
