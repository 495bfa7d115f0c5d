"""All that is learnt about a model before any runtime runs it."""
