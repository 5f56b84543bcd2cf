"""The subcommands of `perfstore`, a module each. All of them import without the store extra."""
