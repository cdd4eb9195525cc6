"""What a finishing-time fit says of any runner: percentiles, equivalent times and densities.

As in the models, "sex" and "age" name the two axes, also where a group and a covariate stand in for them.
"""
