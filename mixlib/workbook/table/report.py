"""The report on a user's table: one page that needs no other file, and is kept beside the saved model."""

import base64
import io
import shlex
from pathlib import Path

import jinja2
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from mixlib.constrained import ConstrainedClassifier
from mixlib.decide.bounds import upper_bound
from mixlib.decide.report import report
from mixlib.storage.format import save, write_whole
from mixlib.workbook.plots.table import plot_other_limits
from mixlib.workbook.running.run import current_run
from mixlib.workbook.table.answers import out_of_fold_sets
from mixlib.workbook.table.scoring import verdicts
from mixlib.workbook.table.task import EXAMPLE, Task

FAR_MORE = 2  # times the overall limit
MOSTLY = 0.5  # a model that gives no decision for more of the rows keeps its limits, but is of little use
MOST_CLASSES = 5  # that are named as often missed, the worst first
CLASS_ERROR = "error in class "
WORDS = {
    "error": "Wrong answers",
    "indistinct": "Several classes, one of them right",
    "rejected": "No decision",
    "selective error": "Wrong answers, among the rows that get a decision",
}
DPI = 200  # sharp on a phone


def class_errors(task: Task, held_out: pd.DataFrame, final: ConstrainedClassifier) -> pd.DataFrame:
    """Each class's error on the held-out rows, and out of fold on all rows, which are more."""
    folds = report(final.problem_, out_of_fold_sets(final), task.rows.y, task.rows.groups, final.priors_)
    lines = [CLASS_ERROR + name for name in final.classes_]
    parts = {"held": held_out.reindex(lines), "folds": folds.loc[lines]}
    return pd.concat(parts, axis=1).set_axis(final.classes_)


def alerts(task: Task, held_out: pd.DataFrame, final: ConstrainedClassifier) -> list[str]:
    """What the user should see first, each with its remedy."""
    found = _often_missed(task, class_errors(task, held_out, final))
    for name, line in verdicts(held_out).query("verdict == 'missed'").iterrows():
        found.append(f"A limit was missed: {name} is {line['value']:.1%}, against {line['limit']:.1%}.")
    if (rejected := held_out["value"]["rejected"]) > MOSTLY:
        found.append(
            f"{rejected:.0%} of the held-out rows get no decision. For more answers, loosen the limits, "
            "raise reject_cost, or gather more rows or better columns."
        )
    for name in task.table.repeating if not task.group else ():
        found.append(
            f"The column {name!r} may be an identifier, and it repeats. If it names subjects, such as "
            f"patients, run again with -p group {shlex.quote(name)}, or the limits may not hold for new ones."
        )
    return found + list(task.warned.values())


def _often_missed(task: Task, errors: pd.DataFrame) -> list[str]:
    """The classes with no limit of their own that are clearly missed far more often than the overall one."""
    limit, found = task.settings["max_error"], []
    errors = errors[errors["folds", "limit"].isna()].sort_values(("folds", "value"), ascending=False)
    for name, line in errors.iterrows() if limit else ():
        for part, where in ("held", "held-out rows"), ("folds", "rows in cross-validation"):
            if line[part, "value"] > FAR_MORE * limit and line[part, "low"] > limit:
                found.append(
                    f"The class {name!r} is missed in {line[part, 'value']:.0%} of its "
                    f"{line[part, 'rows']:,.0f} {where}, although the limit over all classes is "
                    f"{100 * limit:g}%. {_protection(task, name)}"
                )
                break
    others = len(found) - MOST_CLASSES
    return found[:MOST_CLASSES] + [f"So are {others} more: see the table of classes."] * (others > 0)


def _protection(task: Task, name: str) -> str:
    """The parameter that would protect a class, with a limit that its rows can support."""
    limits = dict(task.settings["max_class_error"] or {})
    subjects = len(np.unique(task.train.groups[task.train.y == name]))
    delta = (1 - task.settings["confidence"]) / (len(limits) + 2)  # shared with the other limits
    least = np.ceil(100 * upper_bound(0, subjects, delta)) / 100 if subjects else 1
    if least >= 1 / 2:
        return "It has too few rows for max_class_error to protect it: gather more, or raise its error_cost."
    limits[name] = max(task.settings["max_error"], float(least))
    is_plain = all(label == label.strip() and "," not in label for label in limits)
    text = ",".join(f"{label}={value:g}" for label, value in limits.items()) if is_plain else repr(limits)
    return f"To protect it, run again with -p max_class_error {shlex.quote(text)}"


def report_page(
    task: Task,
    methods: pd.DataFrame,
    held_out: pd.DataFrame,
    frontier: pd.DataFrame,
    final: ConstrainedClassifier,
) -> str:
    """The page's HTML. Everything that is filled in is escaped, so the user's text stays text."""
    figure, png = plot_other_limits(frontier, task.settings["max_error"]), io.BytesIO()
    figure.savefig(png, format="png", dpi=DPI, metadata={"Software": None})
    plt.close(figure)
    pages = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    pages.filters["percent"] = lambda share: "–" if pd.isna(share) else f"{share:.1%}"
    pages.filters["count"] = lambda n: "0" if pd.isna(n) else f"{n:,.0f}"
    pages.filters["words"] = lambda name: WORDS.get(name) or f"Misses of {name.removeprefix(CLASS_ERROR)}"
    return pages.from_string(Path(__file__).with_suffix(".html.j2").read_text("utf-8")).render(
        task=task,
        alerts=alerts(task, held_out, final),
        limits=verdicts(held_out),
        shares=held_out["value"],
        classes=class_errors(task, held_out, final),
        redundant=list(task.rows.X.columns[~final.estimator_.columns_]) if methods.used["mixtures"] else [],
        methods=methods,
        frontier=frontier,
        picture=base64.b64encode(png.getvalue()).decode(),
    )


def keep_results(task: Task, final: ConstrainedClassifier, page: str) -> None:
    """Write model.mixlib and report.html: with the command's results, or else beside the table."""
    run = current_run()
    if not run and task.table.path == EXAMPLE:
        return
    folder = Path(run.staging, run.notebook) if run else task.table.path.parent / "your-data"
    folder.mkdir(exist_ok=True)
    save(final, folder / "model.mixlib")
    write_whole(folder / "report.html", page.encode())
    if not run:
        print("model.mixlib and report.html are in", folder)
