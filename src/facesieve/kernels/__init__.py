"""What the compiled kernels are built from: the compiler settings, vectors and threads."""
