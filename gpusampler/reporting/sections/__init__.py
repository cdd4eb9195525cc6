"""The report's words and tables: a story for each family of models, and the diagnostics for all."""
