"""The ways in which graphs write attention. Each file turns one of them into a `Site`."""
