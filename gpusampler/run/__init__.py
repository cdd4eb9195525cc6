"""`fit` and `resume`: the loop, where its chains run, and batches of many fits."""
