"""A module for each subcommand of `perforator`."""
