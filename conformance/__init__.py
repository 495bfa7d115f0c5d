"""Plan, execute, compare, diagnose, gate and report."""
