"""Bounds on one file, far above any real one, so that a mistaken or hostile file is refused early."""

MAX_BYTES = 512 * 2**20
MAX_DEPTH = 200
MAX_ALIASED_VALUES = 500_000
FREE_ALIASED_VALUES = 100_000
"""What the smallest file may expand to. Each of its bytes allows one more value, up to the maximum."""

TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
