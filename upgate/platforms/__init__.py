"""One package for each kind of cluster. See `upgate.extension.Platform`."""
