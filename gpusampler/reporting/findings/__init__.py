"""The analyses' tables for one fit, each made once and shared by the figures and the text."""
