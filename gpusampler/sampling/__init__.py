"""Moves, the run loop and convergence."""
