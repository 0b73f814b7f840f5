"""Training the dense network and its verifier on a GPU or a CPU. Most of it needs the `network` extra."""
