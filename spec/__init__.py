"""What is right: SPEC.md, the cases and the golden files."""
