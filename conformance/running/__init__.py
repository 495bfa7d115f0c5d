"""The one loop that takes checks through workers."""
