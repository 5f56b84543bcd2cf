"""The `perforator` command, which publishes perflog files. Its modules are internal."""
