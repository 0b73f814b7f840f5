"""Learners of the sieve, the template and the verifier, for the loop in `training.bootstrap`."""
