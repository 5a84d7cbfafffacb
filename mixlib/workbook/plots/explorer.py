"""Sliders for the limits, the estimator and the sample size, over the paper's rule on a toy problem."""

import io
from typing import Any

import ipywidgets as widgets
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.ticker import PercentFormatter

from mixlib.checks import check_choice, check_count
from mixlib.workbook.plots.decisions import paint, pixel_centres, plot_partition, set_legend
from mixlib.workbook.plots.style import COLOURS
from mixlib.workbook.toys import CLASSES, OPTIONS, PROBLEMS, PaperRule, learn, load_toy

_BARS = {"error": "error", "indistinct": "indistinct", "rejected": "no decision", "loss": "loss"}
_ESTIMATORS = {"greedy EM": "gmm", "Parzen": "parzen", "true": "true"}
_SIZES = [10, 20, 50, 100, 200, 500, 1000]


class Explorer:
    """Show `widget`, whose `controls` redraw `figure`. `believed` and `true` hold the risks that it shows."""

    def __init__(
        self, problem: str = "trimodal", estimator: str = "gmm", size: int = 50, seed: int = 0
    ) -> None:
        check_choice(estimator, "estimator", _ESTIMATORS.values())
        check_count(size, "size", least=_SIZES[0])
        toy, self.seed = load_toy(problem), seed
        limit = {"min": 0.0, "max": 0.3, "step": 0.005, "readout_format": ".1%"}
        refit = {"continuous_update": False}
        self.controls = {
            "max_error": widgets.FloatSlider(toy.max_error, description="Error limit", **limit),
            "max_indistinct": widgets.FloatSlider(
                toy.max_indistinct, description="Indistinct limit", **limit
            ),
            "problem": widgets.Dropdown(options=PROBLEMS, value=problem, description="Problem"),
            "estimator": widgets.SelectionSlider(
                options=_ESTIMATORS, value=estimator, description="Densities", **refit
            ),
            "size": widgets.SelectionSlider(
                options=sorted({*_SIZES, size}), value=size, description="Rows a class", **refit
            ),
            "index": widgets.IntSlider(0, max=20, description="Learning set", **refit),
        }
        for name, control in self.controls.items():
            control.style.description_width = "7.5em"
            control.layout.width = "27em"
            control.observe(self._solve if name.startswith("max_") else self._fit, "value")
        self.figure = Figure(figsize=(10, 4.2), dpi=90)
        self._canvas = FigureCanvasAgg(self.figure)
        self.picture = widgets.Image(format="png", layout={"max_width": "900px"})
        controls = list(self.controls.values())
        columns = widgets.HBox(
            [widgets.VBox(controls[:3]), widgets.VBox(controls[3:])], layout={"flex_flow": "wrap"}
        )
        self.widget = widgets.VBox([columns, self.picture])
        self._fit()

    def _fit(self, _: Any = None) -> None:
        """Learn the densities, and draw all that doesn't depend on the limits."""
        problem, estimator, size, index = (
            self.controls[k].value for k in ("problem", "estimator", "size", "index")
        )
        toy = load_toy(problem)
        if estimator == "true":
            self._rule, X, y = toy.theory, None, None
        else:
            learned = learn(problem, estimator, size, index, self.seed)
            self._rule, X, y = PaperRule(toy, learned.class_log_density), learned.X, learned.y
        self._pixels = self._rule.posteriors(pixel_centres(toy.extent))

        self.figure.clear()
        self.figure.set_layout_engine("constrained")
        plane, bars = self.figure.subplots(1, 2)
        plot_partition(
            self._rule,
            X,
            y,
            extent=toy.extent,
            log_density=self._rule.class_log_density,
            legend=False,
            ax=plane,
        )
        set_legend(plane, OPTIONS, CLASSES, y is not None, loc="upper left", bbox_to_anchor=(1, 1))
        at, zeros = np.arange(len(_BARS)), np.zeros(len(_BARS))
        self._bars = [
            *bars.barh(at - 0.2, zeros, 0.38, color=COLOURS[5], label="believed"),
            *bars.barh(at + 0.2, zeros, 0.38, color=COLOURS[3], label="true"),
        ]
        self._numbers = [bars.text(0, row, "", va="center", size=9) for row in (*at - 0.2, *at + 0.2)]
        (self._limits,) = bars.plot([0, 0], [0, 1], "k|", markersize=50, label="limit")
        bars.set(xlim=(0, 0.5), ylim=(3.6, -0.6), xlabel="Probability", yticks=at, yticklabels=_BARS.values())
        bars.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
        bars.legend(loc="upper right", markerscale=0.25)
        plane.set_title("The partition")
        self._title, self._image = bars.set_title(" "), plane.images[0]
        # Keep a picture of the axes, ticks and legends, which take most of the time to draw.
        self._changing = [
            self._image,
            *plane.collections,
            *plane.lines,
            *self._bars,
            self._limits,
            *self._numbers,
        ]
        self._changing += [self._title, *plane.spines.values()]
        self._canvas.draw()
        self.figure.set_layout_engine("none")
        self._background = self._canvas.copy_from_bbox(self.figure.bbox)
        self._solve()

    def _solve(self, _: Any = None) -> None:
        limits = [self.controls[name].value for name in ("max_error", "max_indistinct")]
        paper = self._rule.with_limits(*limits)
        self.believed, self.true = paper.believed(), paper.toy.assess(paper.sets)
        self._image.set_data(paint(paper.rule.predict_set(self._pixels)))
        self._limits.set_xdata(limits)
        values = [risks[name] for risks in (self.believed, self.true) for name in _BARS]
        for bar, number, value, limit in zip(
            self._bars, self._numbers, values, 2 * [*limits, 0, 0], strict=True
        ):
            bar.set_width(value)
            number.set(x=min(max(value, limit) + 0.008, 0.43), text=f"{value:.1%}")
        self._title.set_text(
            "Multipliers: {:.2f} for error, {:.2f} for indistinct".format(*paper.rule.multipliers)
        )

        self._canvas.restore_region(self._background)
        for artist in self._changing:
            self.figure.draw_artist(artist)
        png = io.BytesIO()
        imsave(png, np.asarray(self._canvas.buffer_rgba()), format="png", pil_kwargs={"compress_level": 1})
        self.picture.value = png.getvalue()
