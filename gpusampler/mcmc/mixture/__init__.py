"""One sampler for DP and HDP mixtures with many clusters, over any likelihood."""
