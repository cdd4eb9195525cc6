"""`table`: a finishing-time fit's results as data."""
