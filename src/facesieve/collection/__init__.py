"""Batches of images: finding the files, processing them in parallel, and writing the results."""
