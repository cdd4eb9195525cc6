"""Geweke's (2004) joint-distribution test.

Alternating `data | parameters` with a valid move leaves the parameters distributed as their prior. Each
chain starts from an exact prior draw, so the chains' averages are independent and unbiased however slowly
they mix, and their spread gives an honest standard error.
"""

import numpy as np

LIMIT = 4.0
BEYOND_CHANCE = 6.0


def z_scores(prior, chains):
    """Compare statistics of prior draws, {name: (draws,)}, with those of chains, {name: (steps, chains)}."""
    scores = {}
    for name, direct in prior.items():
        averages = np.mean(chains[name], axis=0)
        error = np.sqrt(np.var(direct, ddof=1) / len(direct) + np.var(averages, ddof=1) / len(averages))
        scores[name] = float((averages.mean() - np.mean(direct)) / error)
    return scores


def failures(scores):
    return {name: round(score, 1) for name, score in scores.items() if not abs(score) < LIMIT}


def confirmed_failures(scores_at):
    """`scores_at(size)` gives z scores from fresh draws, `size` times as many as usual.

    Rounding differs between processors, and so do the draws. Among the suite's hundreds of scores, one may
    then pass the limit by chance. Four times the draws tell that from a bias, whose score they double.
    """
    found = failures(scores_at(1))
    if found and all(abs(score) < BEYOND_CHANCE for score in found.values()):
        return failures(scores_at(4))
    return found
