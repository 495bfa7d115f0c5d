"""What a worker does for `attncheck fix`: rewrite a file, and compare it with what it was."""
