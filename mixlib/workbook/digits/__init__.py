"""The experiments behind `DigitClassifier`."""
