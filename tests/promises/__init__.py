"""A state machine that tries Upgate's five promises. docs/reliability.md has the method."""
