"""The steps of `perforator check`, a file for each topic."""
