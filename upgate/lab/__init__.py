"""Simulated clusters, for the tests, the demo and the benchmarks.

The lab speaks only the Kubernetes API and shares no code with the engine's client, platforms or gates, so it is a
second opinion on them.
"""
