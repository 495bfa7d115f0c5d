"""The inputs to try, and what must hold between their outputs. registry.py lists the scenarios."""
