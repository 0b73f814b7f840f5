"""Choosing the samples that stages learn from, and preparing their patches."""
