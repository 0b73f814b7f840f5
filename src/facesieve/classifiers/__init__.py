"""Trained stages and classifiers, as detection runs them. The code that trains them is in `facesieve.training`."""
