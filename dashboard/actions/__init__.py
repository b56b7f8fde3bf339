"""Every change of state. An action takes an actor, locks what it changes, checks the present state, writes the change
with its audit entry in one transaction, and announces it after the commit. No action touches the network."""
