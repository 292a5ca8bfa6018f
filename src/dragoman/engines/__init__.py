"""What runs a model: token ids in, outputs out."""
