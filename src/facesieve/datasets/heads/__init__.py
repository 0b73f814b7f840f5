"""Synthetic faces with exact landmarks, rendered from 3-D heads."""

from facesieve.datasets.heads.rendering import VARIATIONS, Heads, Studio, read_heads

__all__ = ["VARIATIONS", "Heads", "Studio", "read_heads"]
