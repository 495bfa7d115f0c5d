"""Load a graph on one runtime, run it, and say what really ran. Runners judge nothing."""
