"""A race in progress: who is where, what the day is like, and what follows for each runner."""
