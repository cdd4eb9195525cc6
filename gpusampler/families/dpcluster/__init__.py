"""Nurmi's DPCluster: a hierarchical mixture of full-covariance Gaussians, in any dimension."""
