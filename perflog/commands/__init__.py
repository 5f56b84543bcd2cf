"""The subcommands of `perflog`: each module defines one, as `command`."""
