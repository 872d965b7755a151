"""The wheel's own roughness, which repeats with each turn: finding it, taking it out, and judging it."""
