"""DPCluster over age and log segment paces, with weights by sex and race."""
