"""Turn a kernel's PTX into the table of instructions that the engine runs."""
