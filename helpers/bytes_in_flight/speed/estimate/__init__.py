"""Estimate a kernel's counters and time on a named card, from its compiled code and a sample of its blocks."""
