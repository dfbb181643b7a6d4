"""How a model sees a store: whole, in samples, a few small graphs at a time, or not at all."""
