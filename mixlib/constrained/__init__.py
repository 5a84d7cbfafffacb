"""Any classifier joined to the solver, so that its answers keep their limits on new rows."""

from mixlib.constrained.classifier import LIMITS, ConstrainedClassifier, set_scorer

__all__ = ["LIMITS", "ConstrainedClassifier", "set_scorer"]
