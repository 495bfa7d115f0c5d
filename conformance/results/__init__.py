"""What a run found, and the one rule that turns it into an exit status."""
