/* An empty linker script. Under the names of torch's CUDA libraries, it lets a link that asks for them succeed. */
