"""Plant bugs in right kernels, and rewrite right kernels without changing their meaning, to test the checker."""
