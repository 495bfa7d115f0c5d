"""A model's report. Its prose is made here, from the facts."""
