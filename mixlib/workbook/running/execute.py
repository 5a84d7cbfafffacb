"""One notebook: its parameters, and running it through papermill on this interpreter."""

import ast
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from textwrap import indent
from typing import Any

import papermill
from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbformat import NotebookNode

from mixlib.workbook.running.parameters import Faults
from mixlib.workbook.running.run import NotebookError, NotebookRun

WIDGET = "application/vnd.jupyter.widget-view+json"


def defaults(notebook: NotebookNode) -> dict[str, Any]:
    """The names and literal values in the cell tagged `parameters`."""
    source = "\n".join(
        cell.source for cell in notebook.cells if "parameters" in cell.metadata.get("tags", [])
    )
    lines: list[Any] = ast.parse(source).body
    return {line.targets[0].id: ast.literal_eval(line.value) for line in lines}


def parse_value(name: str, text: str, default: Any) -> Any:
    """`text` from the command line, as a value of the default's kind. A float may become None.

    Where the default is None, `ill=0.02,well=0.1` is a mapping.
    """
    if isinstance(default, str):
        return text
    if default is None and all("=" in item for item in text.split(",")) and not text.startswith("{"):
        pairs = (item.rsplit("=", 1) for item in text.split(","))
        return {key.strip(): parse_value(name, value.strip(), None) for key, value in pairs}
    try:
        value = ast.literal_eval(text.capitalize() if text.lower() in ("true", "false", "none") else text)
    except (ValueError, SyntaxError, TypeError):
        value = text
    if isinstance(default, list | tuple):
        return [parse_value(name, item, next(iter(default), "")) for item in _items(text, value)]
    kinds = (float, int, type(None)) if isinstance(default, float) else (type(default),)
    if default is not None and type(value) not in kinds:
        raise ValueError(f"The parameter {name} takes a value like {default!r}, not {text!r}.")
    return value


def _items(text: str, literal: Any) -> list[str]:
    """A list's items as typed, so that a column may be named `1.50` or `mass [kg]`."""
    if isinstance(literal, list | tuple) and text.startswith(("[", "(", "'", '"')):
        return [str(item) for item in literal]
    unbracketed = re.sub(r"^\[([^][]*)\]$", r"\1", text)
    return [item.strip() for item in unbracketed.split(",") if item.strip()]


class Kernel(AsyncKernelManager):
    """A kernel on this interpreter, whatever kernels are installed, that another thread can stop."""

    def __init__(self, run: NotebookRun) -> None:
        super().__init__(kernel_name="python3")
        self.run = run
        self.stopped = threading.Event()

    @property
    def kernel_spec(self) -> KernelSpec:
        # It works in the caller's folder, for the sake of relative paths, but imports nothing from there.
        launch = [sys.executable, "-P", "-m", "ipykernel", "--IPKernelApp.ignore_cwd=True"]
        return KernelSpec(argv=[*launch, "-f", "{connection_file}"], language="python")

    def stop(self) -> None:
        self.stopped.set()
        if pid := getattr(self.provisioner, "pid", None):
            with suppress(OSError):  # it has ended already
                # The kernel leads a process group, which holds its joblib workers.
                getattr(os, "killpg", os.kill)(pid, signal.SIGTERM)

    def execute(
        self, notebook: NotebookNode, changes: dict[str, Any], tick: Callable[[], Any]
    ) -> NotebookNode:
        """Run the notebook with these changes to its parameters, and call `tick` after each code cell."""

        def check(**_: Any) -> None:
            if self.stopped.is_set():
                raise NotebookError(f"{self.run.notebook} was stopped.")

        check()
        with tempfile.TemporaryDirectory() as profile:  # the user's IPython start-up files stay out
            env = self.run.environment() | {"IPYTHONDIR": profile}
            log = Path(profile, "stderr")
            with log.open("wb") as stderr:
                run_sync(self.start_kernel)(env=env, stdout=subprocess.DEVNULL, stderr=stderr)
            process = self.provisioner.process  # type: ignore[union-attr]
            try:
                executed = papermill.execute_notebook(
                    notebook,
                    None,
                    changes,
                    kernel_name="python3",
                    progress_bar=False,
                    km=self,
                    record_timing=False,
                    coalesce_streams=True,
                    on_cell_execute=check,
                    on_cell_executed=lambda **_: tick(),
                )
            except papermill.PapermillExecutionError as error:
                if error.ename == Faults.__name__:  # the user's to mend
                    raise NotebookError(error.evalue) from error
                raise NotebookError(
                    f"{self.run.notebook} failed in this cell:\n\n{indent(error.source, '    ')}\n\n"
                    f"{error.ename}: {error.evalue}"
                ) from error
            except Exception as error:  # which one depends on when the kernel died
                if (status := process.poll()) is None:
                    raise
                check()
                cause = _cause_of_death(status, log.read_text(errors="replace"))
                raise NotebookError(f"The kernel of {self.run.notebook} died: {cause}") from error
            finally:
                self.stop()
                if not self.context.closed:  # nbclient has cleaned up after a kernel that never started
                    run_sync(self.shutdown_kernel)()
                self.provisioner = None
        return _without_traces(executed)


def _cause_of_death(status: int, stderr: str) -> str:
    if status < 0:
        return f"{signal.strsignal(-status)}.{' Did memory run out?' * (-status == signal.SIGKILL)}"
    errors = re.findall(r"(?m)^[\w.]*(?:Error|Exception)\b.*", stderr)
    return errors[-1] if errors else f"it ended with status {status}."


def messages(notebook: NotebookNode) -> list[str]:
    """What the command passes on: each warning once, and what the cells tagged `summary` print."""
    found = []
    for cell in notebook.cells:
        for output in cell.get("outputs", []):
            if output.get("name") == "stderr":
                found += re.findall(r"(?m)^.*?:\d+: (\w*Warning: .*)", output.text)
            elif output.get("name") == "stdout" and "summary" in cell.metadata.get("tags", []):
                found.append(output.text.rstrip())
    return list(dict.fromkeys(found))


def _without_traces(notebook: NotebookNode) -> NotebookNode:
    """Remove what would differ from one run to the next: times, versions, and widgets' random names."""
    notebook.metadata = {
        "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
        "language_info": {"name": "python", "pygments_lexer": "ipython3"},
    }
    for cell in notebook.cells:
        cell.metadata = {
            k: v for k, v in cell.metadata.items() if k not in ("papermill", "execution") and v != []
        }
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if WIDGET not in output.get("data", {})]
    return notebook
