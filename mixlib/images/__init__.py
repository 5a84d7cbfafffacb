"""From images of characters to features, and to classes."""
