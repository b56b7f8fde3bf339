"""Approving, holding and releasing while everything around Upgate fails, with an independent watch as the judge."""
