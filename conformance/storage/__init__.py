"""Reading and writing the user's files, so that bad input is named and nothing is lost."""
