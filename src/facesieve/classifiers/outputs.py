"""What each output of a stage's network means."""

SCORE, CENTRE_X, CENTRE_Y, LOG_WIDTH, LOG_HEIGHT = range(5)
"""A log odds and a box. A verifier's box is in heights of the candidate, from its centre and along the crop's axes.
The dense network's is in strides, from the cell's centre."""

KEYPOINTS = 5
"""A verifier's x and y of each keypoint follow, and then perhaps a correction of the roll, in clockwise radians."""

COSINE, SINE = 5, 6
"""The dense network gives these of the roll instead."""
