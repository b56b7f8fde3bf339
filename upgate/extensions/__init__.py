"""Concerns that cut across platforms, one to a package."""
