"""Transformers models, called with the inputs and the output names of an exported file."""
