"""Controls for the limits, the densities and the calibration, over a rule for a toy problem."""

import io
from typing import Any, NamedTuple

import ipywidgets as widgets
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.ticker import PercentFormatter

from mixlib import ConstrainedClassifier, MixtureClassifier
from mixlib.checks import check_choice, check_count
from mixlib.decide.calibration import answer
from mixlib.jit import Array
from mixlib.workbook.plots.decisions import paint, pixel_centres, plot_partition, set_legend
from mixlib.workbook.plots.style import COLOURS
from mixlib.workbook.toys import CLASSES, DENSITIES, OPTIONS, PROBLEMS, PaperRule, Toy, learn, load_toy

BARS = {"error": "error", "indistinct": "indistinct", "rejected": "no decision", "loss": "loss"}
LIMITS = {"max_error": "Error limit", "max_indistinct": "Indistinct limit"}
ESTIMATORS = {"greedy EM": "gmm", "Parzen": "parzen", "true": "true"}
CALIBRATIONS = {"none (the paper's rule)": "plug-in", "cross-validation": "cv", "holdout": "holdout"}
SIZES = [10, 20, 50, 100, 200, 500, 1000]
LAST_SET = 20
LOOSEST = 0.3  # where the sliders end
SCALES = 0.25, 0.5, 1.0  # the bars' axis ends at the least of these that holds them all
LABEL_ROOM = 1.18  # times the scale, so that the longest bar's number fits
HUGE = 1000  # a multiplier at which one answer outweighs a thousand errors
VISIBLE = 5e-4  # a risk must be this far over its limit for the picture's numbers to show it


class Outcome(NamedTuple):
    """What a rule does at some limits. `multipliers` is None if there is no rule, and `note` says why."""

    pixels: Array  # its answers in the picture
    points: Array  # and on the toy's grid
    believed: dict[str, float]
    multipliers: Array | None
    note: str = ""


class PlugIn:
    """The paper's rule. It believes its densities."""

    def __init__(self, rule: PaperRule) -> None:
        self.model, self.class_log_density = rule, rule.class_log_density
        self.pixels = rule.posteriors(pixel_centres(rule.toy.extent))

    def solve(self, max_error: float, max_indistinct: float) -> Outcome:
        paper = self.model.with_limits(max_error, max_indistinct)
        rule = paper.rule
        return Outcome(rule.predict_set(self.pixels), paper.sets, paper.believed(), rule.multipliers)


class Calibrated:
    """Our rule. It believes what it measured on rows that its densities had not seen."""

    def __init__(self, toy: Toy, model: ConstrainedClassifier) -> None:
        self.model, self.class_log_density = model, model.estimator_.class_log_density
        # The limits change no posterior, and these take most of the time of predict_set.
        self.readings = [model._rows(X) for X in (pixel_centres(toy.extent), toy.points)]

    def solve(self, max_error: float, max_indistinct: float) -> Outcome:
        try:
            model = self.model.with_limits(max_error=max_error, max_indistinct=max_indistinct)
            rule, note = model.rule_, "These rows support no rule that keeps both limits."
        except ValueError as refusal:  # the limits need more rows
            rule, note = None, str(refusal)
        problem = self.model.problem_ if rule is None else rule.problem
        pixels, points = (problem.as_sets(answer(problem, rule, x.posteriors, x.far)) for x in self.readings)
        if rule is None:
            return Outcome(
                pixels, points, {"error": 0, "indistinct": 0, "rejected": 1, "loss": 1}, None, note
            )
        error, indistinct = rule.risks
        rejected = max(rule.loss - error - indistinct / 2, 0)  # the rest of the loss
        believed = {"error": error, "indistinct": indistinct, "rejected": rejected, "loss": rule.loss}
        return Outcome(pixels, points, believed, rule.multipliers)


def read_limit(text: str) -> float:
    """A typed limit, as a share. A bare number is a percentage if it is too large to be a share.

    >>> [read_limit(text) for text in ("2%", "2", "0.02", "0,2 %")]
    [0.02, 0.02, 0.02, 0.002]
    """
    number = float(text.strip().removesuffix("%").replace(",", "."))
    limit = number / 100 if "%" in text or number > LOOSEST else number
    if not 0 <= limit <= LOOSEST:
        raise ValueError(f"{text} is not between 0% and {LOOSEST:.0%}.")
    return limit


def _percent(share: float) -> str:
    return f"{100 * share:g}%"


def _price(multiplier: float, limit: float) -> str:
    """To forbid a kind of answer, the solver stops at some huge price, whose digits mean nothing."""
    if limit == 0:
        return "∞"
    return f"{multiplier:.2f}" if multiplier < HUGE else f"over {HUGE:,}"


class Explorer:
    """A rule for a toy problem, redrawn as its controls move.

    Parameters
    ----------
    problem : {"trimodal", "gamma"}
    estimator : {"gmm", "parzen", "true"}
    size : int
        The rows in each class of the learning set.
    seed : int
    calibration : {"plug-in", "cv", "holdout"}
        As in `ConstrainedClassifier`. The true densities need none, and ignore it.
    learning_set : int
        Which of the seed's learning sets to start from, up to 20.

    Attributes
    ----------
    widget : ipywidgets.Widget
        Display this.
    controls : dict of widgets
        Setting the `value` of one redraws `figure`.
    boxes : dict of widgets
        The text box beside each limit's slider.
    believed, true : dict
        The risks that the bars show.

    Examples
    --------
    >>> explorer = Explorer(estimator="true")
    >>> explorer.boxes["max_error"].value = "2%"
    >>> round(explorer.true["error"], 3)
    0.02
    """

    def __init__(
        self,
        problem: str = "trimodal",
        estimator: str = "gmm",
        size: int = 50,
        seed: int = 0,
        calibration: str = "plug-in",
        learning_set: int = 0,
    ) -> None:
        check_choice(estimator, "estimator", ESTIMATORS.values())
        check_choice(calibration, "calibration", CALIBRATIONS.values())
        check_count(size, "size", least=SIZES[0])
        self._toy, self.seed, self._resetting = load_toy(problem), seed, False
        self.figure = Figure(figsize=(10, 4.6), dpi=90)
        self.figure.set_layout_engine("none")
        self._canvas = FigureCanvasAgg(self.figure)
        # The figure is shown in halves, so that a narrow window can put one under the other.
        self.halves = [widgets.Image(format="png", layout={"max_width": "100%"}) for _ in range(2)]
        self.message = widgets.HTML()
        self.controls: dict[str, Any] = {}
        self.boxes: dict[str, Any] = {}
        limits = [self._limit_row(name) for name in LIMITS]
        sizes = sorted({*SIZES, size})
        refitting = {
            "calibration": widgets.Dropdown(
                options=CALIBRATIONS, value=calibration, description="Calibration"
            ),
            "problem": widgets.Dropdown(options=PROBLEMS, value=problem, description="Problem"),
            "estimator": widgets.Dropdown(options=ESTIMATORS, value=estimator, description="Densities"),
            "size": widgets.Dropdown(options=sizes, value=size, description="Rows a class"),
            "index": widgets.IntSlider(
                learning_set, max=LAST_SET, description="Learning set", continuous_update=False
            ),
        }
        for control in refitting.values():
            control.observe(self._fit, "value")
        self.controls |= refitting
        for control in self.controls.values():
            control.style.description_width = "7.5em"
            control.layout.width = "auto"
        rows = [*limits, *refitting.values()]
        columns = [widgets.VBox(part, layout={"flex": "0 1 450px"}) for part in (rows[:3], rows[3:])]
        wrap = {"flex_flow": "row wrap", "align_items": "flex-start"}
        self.widget = widgets.VBox(
            [widgets.HBox(columns, layout=wrap), widgets.HBox(self.halves, layout=wrap), self.message]
        )
        self._fit()

    def _limit_row(self, name: str) -> Any:
        """A slider and a text box that follow each other. The slider's own box would read "2%" as 2."""
        start = getattr(self._toy, name)
        slider = widgets.FloatSlider(start, max=LOOSEST, step=0.005, description=LIMITS[name], readout=False)
        box = widgets.Text(_percent(start), continuous_update=False, layout={"width": "5em"})
        slider.layout.flex = "1"

        def slid(_: Any) -> None:
            box.value = _percent(slider.value)
            if not self._resetting:
                self._solve()

        def typed(_: Any) -> None:
            try:
                if box.value != _percent(slider.value):
                    slider.value = read_limit(box.value)
            except ValueError:
                self.message.value = f"Type a limit from 0% to {LOOSEST:.0%}, such as 2%."
            box.value = _percent(slider.value)

        slider.observe(slid, "value")
        box.observe(typed, "value")
        self.controls[name], self.boxes[name] = slider, box
        return widgets.HBox([slider, box])

    def _fit(self, _: Any = None) -> None:
        """Learn the densities. Another problem brings its own limits."""
        problem, estimator, size, index, calibration = (
            self.controls[name].value for name in ("problem", "estimator", "size", "index", "calibration")
        )
        if problem != self._toy.name:
            self._toy, self._resetting = load_toy(problem), True
            for name in LIMITS:
                self.controls[name].value = getattr(self._toy, name)
            self._resetting = False
        for name in "calibration", "size", "index":
            self.controls[name].disabled = estimator == "true"

        self._rules: PlugIn | Calibrated
        if estimator == "true":
            self._rules, X, y = PlugIn(self._toy.theory), None, None
        else:
            learned = learn(problem, estimator, size, index, self.seed)
            X, y = learned.X, learned.y
            if calibration == "plug-in":
                self._rules = PlugIn(PaperRule(self._toy, learned.class_log_density))
            else:
                classifier = MixtureClassifier(DENSITIES[estimator](random_state=index), random_state=index)
                model = ConstrainedClassifier(classifier, None, calibration=calibration, random_state=index)
                self._rules = Calibrated(self._toy, model.fit(X, y))
        self._lay_out(X, y)
        self._solve()

    def _lay_out(self, X: Array | None, y: Array | None) -> None:
        """Draw all that doesn't depend on the limits."""
        self.figure.clear()
        plane = self.figure.add_axes((0.065, 0.29, 0.41, 0.64), title="The answer at each point")
        self._axes = bars = self.figure.add_axes((0.6, 0.29, 0.38, 0.56))
        plot_partition(
            lambda points: np.ones((len(points), len(CLASSES)), bool),  # `_solve` paints the answers
            X,
            y,
            extent=self._toy.extent,
            log_density=self._rules.class_log_density,
            classes=CLASSES.tolist(),
            legend=False,
            ax=plane,
        )
        below: dict[str, Any] = {"loc": "upper center", "ncols": 3, "frameon": False}
        set_legend(plane, OPTIONS, CLASSES, y is not None, title="", bbox_to_anchor=(0.5, -0.15), **below)
        at, zeros = np.arange(len(BARS)), np.zeros(len(BARS))
        self._bars = [
            *bars.barh(at - 0.2, zeros, 0.38, color=COLOURS[5], label="believed"),
            *bars.barh(at + 0.2, zeros, 0.38, color=COLOURS[3], label="true"),
        ]
        self._numbers = [bars.text(0, row, "", va="center", size=9) for row in (*at - 0.2, *at + 0.2)]
        (self._limits,) = bars.plot([0, 0], [0, 1], "k|", markersize=44, label="limit")
        bars.set(ylim=(3.6, -0.6), xlabel="Probability", yticks=at, yticklabels=BARS.values())
        bars.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        bars.legend(markerscale=0.25, bbox_to_anchor=(0.5, -0.2), **below)
        self._verdict = self.figure.text(0.75, 0.935, "", ha="center", size=11, weight="bold")
        self._prices = self.figure.text(0.75, 0.88, "", ha="center")
        self._image, self._scale = plane.images[0], 0.0
        self._changing = [self._image, *plane.collections, *plane.lines, *plane.spines.values()]
        self._changing += [*self._bars, self._limits, *self._numbers, self._verdict, self._prices]

    def _solve(self) -> None:
        limits = [self.controls[name].value for name in LIMITS]
        outcome = self._rules.solve(*limits)
        self.believed, self.true = outcome.believed, self._toy.assess(outcome.points)
        self._image.set_data(paint(outcome.pixels))
        self._limits.set_xdata(limits)
        values = [risks[name] for risks in (self.believed, self.true) for name in BARS]
        scale = min(scale for scale in SCALES if scale + VISIBLE >= max(*values, *limits))
        marks = 2 * [*limits, 0, 0]
        for bar, number, value, mark in zip(self._bars, self._numbers, values, marks, strict=True):
            bar.set_width(value)
            number.set(x=max(value, mark) + scale / 50, text=f"{value:z.1%}")

        broken = [
            name for name, limit in zip(BARS, limits, strict=False) if self.true[name] > limit + VISIBLE
        ]
        verdict = f"Over the limit: {' and '.join(broken)}" if broken else "Both limits are kept"
        self._verdict.set(text=verdict, color=COLOURS[3] if broken else "black")
        self._prices.set_text("")
        self.message.value = outcome.note
        if outcome.multipliers is None:
            self._verdict.set_text("No rule, so no point gets a decision")
        else:
            prices = map(_price, outcome.multipliers, limits)
            self._prices.set_text("Multipliers: {} for error, {} for indistinct".format(*prices))
        self._redraw(scale)

    def _redraw(self, scale: float) -> None:
        """Axes, ticks and legends take most of the time to draw, so a picture of them is kept."""
        if scale != self._scale:
            self._scale = scale
            self._axes.set(xlim=(0, LABEL_ROOM * scale), xticks=np.linspace(0, scale, 6))
            for artist in self._changing:
                artist.set_visible(False)
            self._canvas.draw()
            self._background = self._canvas.copy_from_bbox(self.figure.bbox)
        self._canvas.restore_region(self._background)
        for artist in self._changing:
            artist.set_visible(True)
            self.figure.draw_artist(artist)
        for half, pixels in zip(
            self.halves, np.hsplit(np.asarray(self._canvas.buffer_rgba()), 2), strict=True
        ):
            png = io.BytesIO()
            imsave(png, pixels.copy(), format="png", pil_kwargs={"compress_level": 1})
            half.value = png.getvalue()
