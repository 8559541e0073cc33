"""One module for each command. Anything heavy is imported inside a command, so that `--help` is quick."""
