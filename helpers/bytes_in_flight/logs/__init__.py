"""Read a benchmark's log as people paste it, and say what limits each row. It needs no compiler and no torch."""
