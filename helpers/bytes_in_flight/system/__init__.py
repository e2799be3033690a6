"""The machine that the course runs on: files, processes, the cache, the toolchain, the driver and the language."""
