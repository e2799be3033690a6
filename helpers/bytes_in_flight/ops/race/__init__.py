"""`make bench`: the tuned kernels against torch, torch.compile, Triton and CUB."""
