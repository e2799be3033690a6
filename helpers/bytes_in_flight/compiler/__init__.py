"""From CUDA source to a build, which gives its PTX, its machine code and its library on demand."""
