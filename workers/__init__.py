"""Background work: polling clusters and writing to them."""
