"""Reading from and writing to Kubernetes API servers, and reading the same objects from disk."""
