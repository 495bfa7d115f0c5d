"""Deviations that are already known: the list that ships with attncheck, and a team's own."""
