"""Labelled images, read lazily."""
