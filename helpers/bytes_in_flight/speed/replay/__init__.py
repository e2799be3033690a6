"""Recordings of real GPUs, and what stands in for a kernel that is not in one."""
