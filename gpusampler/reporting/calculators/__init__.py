"""The tables from which the pages' calculators work out what the commands would say."""
