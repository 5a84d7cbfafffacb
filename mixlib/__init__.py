"""Gaussian mixture classifiers, and decisions that keep limits on their risks."""
