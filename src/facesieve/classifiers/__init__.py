"""Frozen scorers. Their learners are in `facesieve.training`."""
