"""The course's ops, a family to a file. registry.py gathers them."""
