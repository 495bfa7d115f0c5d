"""From one check to one result: compare, try its property, diagnose. It runs in workers."""
