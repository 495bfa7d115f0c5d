"""Finding and opening the user's own attention functions."""
