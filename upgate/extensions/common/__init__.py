"""What several extensions share: HTTP requests, Prometheus queries, and the reuse of costly evidence."""
