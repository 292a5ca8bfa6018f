"""Marian's own files, as Firefox Translations and OPUS-MT publish them. No code of theirs is needed, or ever run."""
