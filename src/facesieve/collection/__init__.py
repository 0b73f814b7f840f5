"""Working through many files: finding them, spreading the work, and writing the results."""
