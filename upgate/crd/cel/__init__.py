"""CEL validation rules: what can be proven about one (`proof`), and what it makes of a value (`evaluate`)."""
