"""Kinds of cluster, one to a package. `ocp` and the loose modules are what several of them share."""
