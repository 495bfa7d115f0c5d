"""Worker processes, and the runtimes that are opened in them."""
