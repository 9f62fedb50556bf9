"""Makes the output of a notebook's cell from a report."""

from __future__ import annotations

import html

from torchglass.diagnosis import layout
from torchglass.report.build import Report

_STYLE = (
    ".torchglass-frame+.torchglass-findings{display:none}"
    'body[data-jp-theme-light="true"] .torchglass-frame,body.vscode-light .torchglass-frame{color-scheme:light}'
    'body[data-jp-theme-light="false"] .torchglass-frame,body.vscode-dark .torchglass-frame{color-scheme:dark}'
)
"""It applies to the whole page, so it hides only text that follows a frame. An untrusted notebook drops the frame."""


def in_frame(report: Report) -> str:
    """Return the page in a frame, which keeps a notebook's scripts and styles apart from the report's."""
    diagnosis = report.diagnosis
    measured = 170 if diagnosis.run_time.functions else 0
    height = min(720, 340 + measured + 170 * len(diagnosis.findings) + 40 * diagnosis.compiles)
    text = "\n\n".join([*map(layout.as_text, diagnosis.findings), diagnosis.verdict, *diagnosis.notes])
    return (
        '<iframe title="torchglass report" class="torchglass-frame" sandbox="allow-scripts allow-downloads" '
        f'style="width:100%;height:{height}px;resize:vertical;border:1px solid #8884;border-radius:8px" '
        f'srcdoc="{html.escape("".join(report.pieces()))}"></iframe>'
        f'<pre class="torchglass-findings">{html.escape(text)}</pre><style>{_STYLE}</style>'
    )
