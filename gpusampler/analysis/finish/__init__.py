"""The parts that `table`, `grade`, `standards` and `score` share for a finishing-time fit.

As in the models, "sex" and "age" name the two axes, also where a group and a covariate stand in for them.
"""
