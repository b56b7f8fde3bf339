"""The live suite: Upgate against the real controllers of a throwaway cluster. See docs/live-suite.md."""
