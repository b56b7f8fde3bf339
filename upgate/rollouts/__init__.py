"""Upgrades of many clusters, in waves: what is asked for, who goes in which wave, and who may move now."""
