"""How long a kernel takes: measured on a GPU, replayed from a recording, or estimated."""
