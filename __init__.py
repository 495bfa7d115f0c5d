"""A conformance suite for transformer attention."""
