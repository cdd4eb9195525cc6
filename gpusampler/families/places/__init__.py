"""DPCluster on the positions at which one person stood still."""
