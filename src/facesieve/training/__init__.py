"""Training detectors: learners, recipes, and the sampling, augmentation and bootstrapping that they all use."""
