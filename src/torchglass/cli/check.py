"""`torchglass check`."""

from __future__ import annotations

import sys
from collections.abc import Sequence

import click

from torchglass.cli import terminal
from torchglass.cli.dumps import dumps_argument, opened
from torchglass.cli.errors import BadInput
from torchglass.cli.formats import format_option, show_formatted
from torchglass.diagnosis import budget, gaps, layout
from torchglass.diagnosis.run import Diagnosis, diagnose

_OUTCOMES = {0: ("passed", "label"), 1: ("failed", "alarm"), 2: ("incomplete", "alarm")}


@click.command()
@dumps_argument
@click.option("--max-recompiles", metavar="N", type=click.IntRange(0), help="Allow this many recompiles on a rank.")
@click.option("--max-graph-breaks", metavar="N", type=click.IntRange(0), help="Allow this many lines to break a graph.")
@click.option(
    "--min-speedup",
    metavar="X",
    type=click.FloatRange(0),
    help="Require this speed-up over eager of each function that `profile` measured.",
)
@click.option("--baseline", metavar="DUMP", type=click.Path(), help="Allow what this run had, and nothing worse.")
@format_option
def check(
    dumps: tuple[str, ...],
    max_recompiles: int | None,
    max_graph_breaks: int | None,
    min_speedup: float | None,
    baseline: str | None,
    form: str | None,
) -> None:
    """Fail, with status 1, if a run compiled worse than allowed.

    With no limit, any finding fails but a cold cache and what is normal. A comment `# torchglass: ignore[RULE]` on its
    line accepts a finding. An incomplete record, as of a killed run, never passes: the status is then 2.
    DUMP is a dump, a TORCH_TRACE log, or a folder of either; by default, torchglass_dump.
    """
    diagnosis = _diagnose(dumps)
    if not (diagnosis.compiles or diagnosis.findings):
        if diagnosis.gaps:
            raise BadInput(f"there is nothing to check. {diagnosis.verdict}")
        raise BadInput("nothing was compiled in this run, so there is nothing to check. Its index.md says why.")
    findings, verdicts = diagnosis.findings, []
    if max_recompiles is not None:
        verdicts.append(budget.recompiles_within(findings, max_recompiles))
    if max_graph_breaks is not None:
        if gaps.UNREPORTED_BREAKS in diagnosis.gaps:
            raise BadInput(
                "graph breaks cannot be counted: this run's PyTorch did not report them. That needs torch 2.8."
            )
        verdicts.append(budget.graph_breaks_within(findings, max_graph_breaks))
    if baseline is not None:
        before = _diagnose([baseline])
        verdict = budget.no_worse_than(findings, before.findings)
        which = ", which is incomplete" if any(gap.is_loss for gap in before.gaps) else ""
        verdicts.append(budget.Verdict(f"{verdict.statement} than in the baseline{which}", verdict.offenders))
    is_fast_enough = True
    if min_speedup is not None:
        if not any(function.speedup for function in diagnosis.run_time.functions):
            raise BadInput("this run has no speed-up to check. That needs `torchglass profile`, and enough calls.")
        statement, is_fast_enough = budget.speedup_at_least(diagnosis.run_time, min_speedup)
        verdicts.append(budget.Verdict(statement, []))
    if not verdicts:
        verdicts.append(budget.no_problems(findings))

    offenders = [finding for finding in findings if any(finding in verdict.offenders for verdict in verdicts)]
    statements = "; ".join(verdict.statement for verdict in verdicts)
    status = 1 if offenders or not is_fast_enough else 2 if any(gap.is_loss for gap in diagnosis.gaps) else 0
    outcome = [_OUTCOMES[status], (f": {statements}{gaps.but(diagnosis.gaps)}.", "")]
    if form:
        show_formatted(form, offenders, diagnosis.notes, layout.plain(outcome), dumps)
    else:
        terminal.show_findings(offenders)
        terminal.show_notes(diagnosis.notes)
        terminal.show(outcome)
    sys.exit(status)


def _diagnose(paths: Sequence[str]) -> Diagnosis:
    with opened(paths) as processes:
        return diagnose(processes)
