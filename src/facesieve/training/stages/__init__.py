"""A learner for each kind of stage, and the bootstrapping loop that they share."""
