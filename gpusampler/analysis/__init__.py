"""Answers computed from a trace."""
