"""The pacing model: an HDP mixture of Dirichlets over the fractions of time spent in each segment."""
