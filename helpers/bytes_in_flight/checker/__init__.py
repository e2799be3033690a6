"""Decide whether a kernel is right: the cases that it is tried on, and the rules that name its faults."""
