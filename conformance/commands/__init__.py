"""The command line. Commands import their engine when called, so that --help stays quick."""
