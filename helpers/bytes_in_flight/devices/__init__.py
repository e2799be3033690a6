"""Run a build on the virtual GPU or on a real one. `Kernel` chooses by where its tensors are."""
