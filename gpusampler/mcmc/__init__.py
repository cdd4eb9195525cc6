"""Weight priors, mixture moves, diagnostics and stopping rules. Nothing here knows a model."""
