"""Tools for writing kernels, the functions that Numba compiles: a cache, vector operations and threads."""
