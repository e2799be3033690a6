"""Time kernels on the GPU that is in this machine."""
