"""What each output of a stage's network means."""

SCORE, CENTRE_X, CENTRE_Y, LOG_WIDTH, LOG_HEIGHT = range(5)
"""The score, as a log odds, and the box, as a centre offset and the logarithms of its width and height.

For a verifier, the unit is the candidate's height, and the offset is from the candidate's centre, along the crop's
axes. For the dense network, the unit is the grid's stride, and the offset is from the cell's centre."""

KEYPOINTS = 5
"""A verifier's x and y of each keypoint follow, and then perhaps a correction of the roll, in clockwise radians.

A verifier of several classes ends with a logit for each. Its score is then the log odds of an object of any class."""

COSINE, SINE = 5, 6
"""The dense network has no keypoints. Its outputs 5 and 6 are the cosine and the sine of the roll."""
