"""The cause and the place of a failure. Nothing here changes a status."""
