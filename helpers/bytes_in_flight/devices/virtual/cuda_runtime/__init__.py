"""A stand-in for the CUDA runtime, which lets an author's host code run against the virtual GPU."""
