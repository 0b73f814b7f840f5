"""Learners, and the sampling, augmentation and bootstrapping that they share."""
