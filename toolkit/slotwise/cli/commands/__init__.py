"""A module for each subcommand, named as it is. Each imports the heavy layers late, so that --help is quick."""
