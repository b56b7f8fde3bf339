"""Gates that apply on every platform, one to a file. A platform's own gates live in its package."""
