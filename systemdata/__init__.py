"""The `systemdata` command, which samples the host. Its modules are internal."""
