"""One self-contained HTML page about a model on labeled data."""

from base64 import b64encode
from html import escape
from io import BytesIO

import matplotlib
import pandas as pd

from pathlearn import __version__
from pathlearn.data.ragged import Ragged
from pathlearn.io.formatting import format_value
from pathlearn.io.settings import Columns
from pathlearn.report.class_panels import generate_class_panels
from pathlearn.report.number_panels import generate_number_panels
from pathlearn.report.panel import Panel
from pathlearn.report.sample_panels import generate_sample_panels
from pathlearn.runtime.files import FilePath, open_atomic_writer
from pathlearn.workflow.comparison import Evaluation
from pathlearn.workflow.description import describe_model
from pathlearn.workflow.diagnosis import Diagnosis
from pathlearn.workflow.models import Model, unwrap_model

_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #1c2430; max-width: 62rem; margin: 2rem auto;
  padding: 0 1rem; overflow-wrap: break-word }
h2 { margin-top: 2.2rem; border-bottom: 1px solid #d5dae1 }
div { overflow-x: auto }
table { border-collapse: collapse }
th, td { padding: .25rem 1.2rem .25rem 0; text-align: left; vertical-align: top }
td { font-variant-numeric: tabular-nums }
img { max-width: 100% }
p, footer { color: #4d5869 }
"""
_CONTENT_SECURITY_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def write_report(
    file: FilePath,
    title: str,
    model: Model,
    diagnosis: Diagnosis,
    overall: Evaluation | None = None,
) -> None:
    """Write the page of a `pathlearn.workflow.Diagnosis` of ``model``.

    For partitioned data, ``overall`` gives the scores, and the diagnosis shows the first part.
    """
    estimator, metadata = unwrap_model(model)
    evaluation = overall or diagnosis.evaluation
    with matplotlib.rc_context({"text.parse_math": False}):  # A $ in a name is not a formula.
        generate_panels = (
            generate_class_panels if evaluation.is_classification else generate_number_panels
        )
        panels = [
            _build_scores_panel(evaluation),
            *generate_panels(diagnosis, evaluation),
            *generate_sample_panels(
                diagnosis, _name_time_axis(metadata.columns, diagnosis.samples)
            ),
        ]
        elements = [f"<h1>{escape(title)}</h1>", *map(_render_panel, panels)]
    description = describe_model(estimator)
    rows = [
        [name, format_value(value)]
        for name, value in description.items()
        if name not in ("held-out targets", "held-out classes", "held-out confusion")
    ]
    elements += ["<h2>The model</h2>", _render_table(rows)]
    with open_atomic_writer(file) as stream:
        stream.write(_render_document(title, "\n".join(elements)).encode())


def _name_time_axis(columns: Columns, samples: Ragged) -> str:
    if columns.time or columns.layout != "wide":
        return format_value(columns.time or "time")
    # In a wide table, the text around the positions names the channel, and is mostly their unit.
    return f"position ({format_value(samples.channels)})" if samples.channels else "position"


def _build_scores_panel(evaluation: Evaluation) -> Panel:
    baseline = "mean curve" if evaluation.has_curves else "mean"
    baseline = "most frequent class" if evaluation.is_classification else baseline
    headers = {
        "model": "Model",
        "baseline": f"Baseline: the {baseline}",
        "comparator": f"Comparator: {evaluation.comparator_name}",
    }
    scores = evaluation.compute_scores()
    table = pd.DataFrame({"": list(scores["model"])})
    for name in filter(scores.__contains__, ("model", "comparator", "baseline")):
        table[headers[name]] = [format_value(scores[name].get(metric, "")) for metric in table[""]]
    return Panel("Scores", f"On {evaluation.labeled_count:,} labelled values.", table=table)


def _render_document(title: str, body: str) -> str:
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f'<meta http-equiv="Content-Security-Policy" content="{_CONTENT_SECURITY_POLICY}">'
        f"<title>{escape(title)}</title><style>{_STYLE}</style></head><body>{body}"
        f"<footer><p>pathlearn {__version__}</p></footer></body></html>\n"
    )


def _render_panel(panel: Panel) -> str:
    html = f"<h2>{escape(panel.heading)}</h2><p>{escape(panel.caption)}</p>"
    if panel.table is not None:
        cells = panel.table.astype(object).where(panel.table.notna(), None)
        rows = [list(map(format_value, row)) for row in cells.itertuples(index=False)]
        html += _render_table(rows, list(map(str, panel.table.columns)))
    if panel.figure is None:
        return html
    buffer = BytesIO()
    panel.figure.savefig(buffer, format="png", dpi=110)
    data_url = f"data:image/png;base64,{b64encode(buffer.getvalue()).decode()}"
    return f'{html}\n<img alt="{escape(panel.heading)}" src="{data_url}">'


def _render_table(rows: list[list[str]], header: list[str] | None = None) -> str:
    """The first cell of each row is its header."""
    lines = ["".join(f"<th>{escape(cell)}</th>" for cell in header)] if header else []
    lines += [
        f"<th>{escape(name)}</th>" + "".join(f"<td>{escape(cell)}</td>" for cell in cells)
        for name, *cells in rows
    ]
    return "<div><table>" + "".join(f"<tr>{line}</tr>" for line in lines) + "</table></div>"
