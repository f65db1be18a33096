"""The subcommands of `tidewell`, each imported when it is run. Internal."""
