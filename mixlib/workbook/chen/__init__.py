"""The experiments of Chen et al. (2009): their `recipe` for MNIST, and a `bootstrap` to compare errors."""
