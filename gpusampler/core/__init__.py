"""Protocols, settings, errors, limits and the Family type. Nothing here imports the rest of the package."""
