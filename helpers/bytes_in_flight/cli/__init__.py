"""What a user types: the `bif` command, the %%cuda magic, `bif.setup` and the calls that exist for notebooks."""

from .command_line import main as main
