"""One module for each `bif` subcommand. Its `run` takes the options and returns the exit status."""
