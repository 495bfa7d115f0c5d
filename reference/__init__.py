"""The spec as float64 NumPy: forward, backward, error bound and known wrong variants."""
