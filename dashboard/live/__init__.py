"""Live pages: actions announce that something changed, and each open page is rendered again and pushed."""
