"""What a graph computes, how far rounding can move that, and how far two evaluations lie apart."""
