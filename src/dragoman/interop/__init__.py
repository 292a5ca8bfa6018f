"""Models in from Hugging Face, and out to other engines."""
