"""What stands between a request and a view: limits, headers, and proof of who is asking."""
