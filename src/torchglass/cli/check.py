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
@click.option("--max-recompiles", metavar="N", type=click.IntRange(0), help="Allow at most N recompiles per rank.")
@click.option("--max-graph-breaks", metavar="N", type=click.IntRange(0), help="Allow graph breaks on at most N lines.")
@click.option(
    "--min-speedup",
    metavar="X",
    type=click.FloatRange(0),
    help="Fail if a function that `profile` measured is less than X times as fast as eager.",
)
@click.option("--baseline", metavar="DUMP", type=click.Path(), help="Fail if a finding is new or worse than in DUMP.")
@format_option
def check(
    dumps: tuple[str, ...],
    max_recompiles: int | None,
    max_graph_breaks: int | None,
    min_speedup: float | None,
    baseline: str | None,
    form: str | None,
) -> None:
    """Fail in CI if a run has too many recompiles or graph breaks.

    The exit status is 1 if the run is over a limit. Without a limit, every finding fails, except a cold cache and the
    findings that are marked as normal. To accept a finding, write `# torchglass: ignore[RULE]` on its line.

    An incomplete recording, such as that of a killed run, never passes. If nothing in it fails, the exit status is 2.

    DUMP is a dump, a TORCH_TRACE log, or a folder of them. The default is torchglass_dump.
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
            raise BadInput("this run has no speed-up to check. Run `torchglass profile` to measure one.")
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
