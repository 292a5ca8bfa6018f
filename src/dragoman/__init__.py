"""Train a Transformer translator on a CPU, and translate with it."""
