"""The types and functions that a saved file may name, besides those that skops trusts."""

import re
import sys

# A file holds only the name, so a class can move. A name that has been released must stay.
MODULES = {
    "classify.classifier": "MixtureClassifier",
    "classify.criteria": "MCE MMP Margin",
    "classify.model": "Model",
    "classify.selection": "Choices",
    "constrained": "ConstrainedClassifier set_scorer",
    "constrained.posteriors": "Fitted",
    "constrained.scores": "Scores",
    "decide.calibration": "Labelled",
    "decide.problem": "Constraint DecisionProblem",
    "decide.recalibration": "Recalibration",
    "decide.selective": "ClassSelective",
    "decide.solver": "Rule",
    "density": "AutoClass GaussianMixture GreedyMixture Parzen",
    "density.mixture": "Mixture",
    "images.classifier": "DigitClassifier",
    "images.features": "GradientFeatures",
    "prepare.categories": "Lookup",
    "prepare.column": "Column",
    "prepare.columns": "Columns",
    "prepare.encoding": "Encoding",
    "prepare.redundancy": "Redundancy",
    "prepare.schema": "Schema",
    "prepare.warp": "Warp",
    "storage.migrations": "Categories rebuild rebuild_tree",
    "storage.plain": "Plain",
    "workbook.table.boosting": "Boosting",
}
HOMES = {name: f"mixlib.{module}" for module, names in MODULES.items() for name in names.split()}

# The packages of scikit-learn whose classes are models or parts of them. Others reach files and the network.
CLASSES = """
    _loss  calibration  cluster  compose  covariance  cross_decomposition  decomposition  dummy  ensemble
    discriminant_analysis  feature_extraction  feature_selection  frozen  gaussian_process  impute  isotonic
    kernel_approximation  kernel_ridge  linear_model  manifold  metrics  mixture  model_selection  multiclass
    multioutput  naive_bayes  neighbors  neural_network  pipeline  preprocessing  random_projection
    semi_supervised  svm  tree
""".split()  # noqa: SIM905
FUNCTIONS = ["metrics", "feature_selection"]  # and those whose functions are parameters of models
OTHERS = """
    builtins.bytes  builtins.frozenset  builtins.range  builtins.object  decimal.Decimal  functools.partial
    datetime.date  datetime.datetime  datetime.time  datetime.timedelta  datetime.timezone  zoneinfo.ZoneInfo
    numpy.dtype  numpy.mean  numpy.median  sklearn.utils._bunch.Bunch  sklearn.utils.validation.check_array
    scipy.sparse._csr.csr_matrix  scipy.sparse._csr.csr_array  scipy.sparse._csc.csc_matrix
    scipy.sparse._csc.csc_array  sklearn._loss._loss.CyHalfBinomialLoss
""".split()  # noqa: SIM905


def is_trusted(module: str, name: str) -> bool:
    """Nothing is imported to find out, and a name that a module has only imported doesn't count."""
    found = getattr(sys.modules.get(module), name, None)
    packages = "|".join(CLASSES if isinstance(found, type) else FUNCTIONS)
    is_inside = re.fullmatch(rf"sklearn\.({packages})(\.(?!tests)\w+)*", module) is not None
    is_listed = HOMES.get(name) == module or f"{module}.{name}" in OTHERS
    return is_listed or (is_inside and getattr(found, "__module__", None) == module)
