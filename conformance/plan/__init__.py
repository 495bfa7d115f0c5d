"""Which checks exist, and their inputs, goldens and graphs."""
