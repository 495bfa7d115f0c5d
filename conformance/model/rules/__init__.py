"""The repairs of `attncheck fix`, one in each file. registry.py lists them."""
