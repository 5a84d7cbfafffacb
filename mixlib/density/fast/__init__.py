"""The fast machinery under every density. The published methods can be read without it."""
