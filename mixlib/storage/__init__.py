"""Storing models: the file format, and all that is known of earlier releases."""
