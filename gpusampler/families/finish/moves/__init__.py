"""The moves of the finishing-time models. Each is a function from state to state, batched over chains."""
