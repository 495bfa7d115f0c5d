"""From a failure to the smallest files that show it: fuzzing, shrinking and reproducers."""
