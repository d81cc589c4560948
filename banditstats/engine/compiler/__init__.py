"""Compilation of the kernels with numba, and the compiled counterparts of their primitives."""
