"""A product with this has a good hash of the other factor in the highest of its 64 bits."""

GOLDEN_RATIO = 0x9E3779B97F4A7C15 - (1 << 64)
