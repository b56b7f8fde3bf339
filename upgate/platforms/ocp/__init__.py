"""What standalone and hosted OpenShift share: the releases, and the operator that moves between them."""
