"""Read an author's source: its headers, its declarations, and the function that computes an op."""
