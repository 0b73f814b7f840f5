"""Convolutional networks in integer arithmetic, which gives the same outputs on every CPU."""
