"""Run compiled kernels on a real card."""
