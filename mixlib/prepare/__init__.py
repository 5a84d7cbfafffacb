"""From a table to numbers. Each fit looks at its columns once, here, and passes down what it found."""
