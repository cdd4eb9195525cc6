"""Likelihoods, weight priors and the named models."""
