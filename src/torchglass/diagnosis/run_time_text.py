"""Words the measurements of a run as one screen."""

from __future__ import annotations

from collections.abc import Iterator

from torchglass.diagnosis.layout import Line
from torchglass.dump.measurements import Resources, ResultsDiffer
from torchglass.dump.run_time import Function, RunTime
from torchglass.dump.source_files import line_in, source_on_disk
from torchglass.dump.text import count, duration, one_line, short_duration

_FUNCTIONS, _LINES, _PARTS = 5, 5, 6


def screen(run: RunTime) -> Iterator[tuple[int, Line]]:
    """Yield each line with its indentation."""
    for function in most_urgent_first(run)[:_FUNCTIONS]:
        role = "alarm" if function.is_slower or function.differences else "summary"
        yield (
            0,
            [
                (one_line(str(function.shown_at)), "place"),
                (f"  {one_line(function.place.function)}: {verdict(function)}", role),
            ],
        )
        yield from ((2, [(one_line(text, 300), "detail")]) for text in details(function, run))
    if len(run.functions) > _FUNCTIONS:
        yield (
            0,
            [
                (
                    f"and {count(len(run.functions) - _FUNCTIONS, 'more function')}, "
                    "which `torchglass why --json` lists",
                    "aside",
                )
            ],
        )
    if lines := run.lines:
        yield from ((0, []), (0, [("Costliest lines in graphs", "summary")]))
    total = sum(line.seconds for line in lines) or 1
    for line in lines[:_LINES]:
        code = one_line(line_in(source_on_disk(line.place.file), line.place.line), 80)
        low, high = (min(1, (each or line.seconds) / total) for each in (line.low, line.high))
        bounds = f"{low:.0%} to {high:.0%}" if f"{low:.0%}" != f"{high:.0%}" else ""
        remarks = ", ".join(filter(None, [bounds, "with its share of fused kernels" if line.is_shared else ""]))
        yield (
            2,
            [
                (f"{line.seconds / total:4.0%}  ", ""),
                (one_line(str(line.place)), "place"),
                (f"  {code}", "code"),
                (f"  ({remarks})" if remarks else "", "aside"),
            ],
        )
    yield 0, []
    yield from ((0, [(one_line(text, 300), "")]) for text in of_the_whole(run))


def most_urgent_first(run: RunTime) -> list[Function]:
    """List the functions whose results differ, and then the others by their time in all."""
    return sorted(run.functions, key=lambda each: not each.differences)


def verdict(function: Function) -> str:
    speedup, seconds = function.speedup, function.seconds
    if speedup is None or seconds is None:
        return f"{short_duration(seconds)} a call" if seconds else "too few calls after compiling to measure a time"
    times = f"{short_duration(seconds)} a call, against {short_duration(function.eager_seconds or 0)}"
    ratio = 1 / speedup if function.is_slower else speedup
    bounds = f"{ratio / function.uncertainty:.2f} to {ratio * function.uncertainty:.2f}"
    if not (function.is_faster or function.is_slower):
        return f"no clear difference from eager ({bounds} times as fast; {times})"
    return f"{ratio:.2f} times {'faster' if function.is_faster else 'slower'} than eager ({bounds}; {times})"


def details(function: Function, run: RunTime) -> Iterator[str]:
    shares = ", ".join(f"{name} {share:.0%}" for name, share in function.parts.items() if share >= 0.005)
    if function.measured.calls:
        yield calls(function) + (f": {shares}" if shares else "")
    yield from evidence(function, run)
    if function.next_step:
        yield f"next: {function.next_step}"


def calls(function: Function) -> str:
    measured = function.measured
    eager = f", of which {measured.eager_calls:,} ran eagerly" if measured.eager_calls else ""
    return count(measured.calls, "call") + eager if measured.calls else ""


def evidence(function: Function, run: RunTime) -> Iterator[str]:
    """Yield what else the verdict on a function rests on."""
    if function.parts and (kernels := function.share_in_kernels):
        inside = "graphs and the backward" if "backward" in function.parts else "graphs"
        yield f"kernels take {kernels / function.share_in_graphs:.0%} of the time in {inside}"
    if function.measured.has_flex_attention and function.speedup:
        yield "eager runs flex attention unfused, so this overstates the gain over a fused attention kernel"
    if number := function.calls_to_pay_off:
        after = f"{number:,} calls" if number > 1 else "1 call"
        yield f"compiling took {duration(function.compile_seconds)}, and pays off after {after}"
    for place, ours, theirs in function.slower_lines()[:3]:
        yield (
            f"{place} is {ours / theirs:.1f} times slower compiled: {short_duration(ours)}, "
            f"against {short_duration(theirs)}"
        )
    if ratio := run.straggler(function):
        yield f"these are the times of rank {function.rank}, which takes {ratio:.1f} times as long as the others"
    yield from _of_results(function)


def in_which_call(event: ResultsDiffer) -> str:
    return f"in call {event.call}, {difference(event)}"


def difference(event: ResultsDiffer) -> str:
    what = event.what or ("a gradient" if event.is_gradient else "a result")
    others = f" So {'does' if event.others == 1 else 'do'} {count(event.others, 'other value')}" if event.others else ""
    return f"{what} differs from eager: {event.how}{'.' if others else ''}{others}"


def _of_results(function: Function) -> Iterator[str]:
    """Say how many calls the verdict on a function's results rests on, and what it leaves out."""
    trials = function.trials
    yield from map(in_which_call, function.differences)
    if any(each.is_variant for each in trials):
        yield "its random numbers differ from eager's, so it was compiled with fallback_random=True for the comparison"
    if limit := next(filter(None, (each.limit for each in trials)), None):
        further = (
            f"call {next(each.call for each in trials if each.limit)} was" if function.compared else "its results were"
        )
        yield f"{further} not compared with eager: {limit}"
    if left_out := next(filter(None, (each.left_out for each in trials)), None):
        yield f"{left_out} was not compared, since it changes from one eager run to the next"


def of_the_whole(run: RunTime) -> Iterator[str]:
    ours, theirs = ([each for each in run.resources if each.is_baseline == side] for side in (False, True))
    on_device = any(each.device_peak_bytes is not None for each in ours)
    if (seconds := sum(each.seconds for each in ours)) > 0 and not on_device:
        share = min(1, sum(each.seconds_in_calls for each in ours) / seconds)
        yield f"Compiled functions take {share:.0%} of the run time after their first call, excluding compile time."
    if peak := _peak(ours):
        eager = f", and {_peak(theirs)} without the compiler" if _peak(theirs) else ""
        yield f"Peak memory {'on the GPU' if on_device else 'of the process'}: {peak}{eager}."
    yield from of_all_results(run)
    if on_device:
        yield "Timing on a GPU has not been tested."


def of_the_split(seconds: dict[str, float]) -> str:
    """Word the shares of the largest parts. The last part is the rest, and the small ones are added to it."""
    shown = _largest_parts(seconds)
    shown.append(([*seconds][-1], max(0, 1 - sum(share for _, share in shown))))
    return ", ".join(f"{one_line(name, 60)} {share:.0%}" for name, share in shown)


def of_the_time_outside(seconds: dict[str, float]) -> Iterator[str]:
    if _largest_parts(seconds):
        yield f"The time outside compiled functions: {of_the_split(seconds)}."


def _largest_parts(seconds: dict[str, float]) -> list[tuple[str, float]]:
    *parts, _ = seconds.items()
    total = sum(seconds.values()) or 1
    return [(name, each / total) for name, each in parts[:_PARTS] if each / total >= 0.01]


def of_all_results(run: RunTime) -> Iterator[str]:
    compared = sum(each.compared for each in run.functions) or min((each.calls for each in run.compared), default=0)
    if wrong := sum(bool(each.differences) for each in run.functions):
        among = f", among the {count(compared, 'call')} compared" if compared else ""
        yield f"Results differ from eager in {count(wrong, 'function')}{among}."
    elif compared:
        left = sum(not each.compared for each in run.functions) if not run.compared else 0
        others = f" Those of {count(left, 'function')} were not compared." if left else ""
        yield f"Results agree with eager in the {count(compared, 'call')} compared.{others}"
    elif run.compared or any(each.trials for each in run.functions):
        yield "Results were not compared."


def _peak(processes: list[Resources]) -> str:
    peak = max((each.device_peak_bytes or each.peak_bytes or 0 for each in processes), default=0)
    return "" if not peak else f"{peak / 1e9:.2f} GB" if peak >= 1e9 else f"{peak / 1e6:.0f} MB"
