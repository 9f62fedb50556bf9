"""Which row wins, and from how many steps on."""

from torchglass.tuning import ranking
from torchglass.tuning.protocol import Choice
from torchglass.tuning.ranking import Row


def row(cold, step, **fields):
    noise = 1.05 if cold else 1
    return Row(Choice(), "", cold, cold, step, step / noise, step * noise, **fields)


def test_the_length_of_the_job_decides():
    rows = eager, blocks, whole = row(0, 1), row(100, 0.5), row(1100, 0.25)
    never = row(2000, 0.3)
    assert ranking.best_from([*rows, never]) == {eager: 1, blocks: 201, whole: 4001}
    assert [ranking.best(rows, steps) for steps in (100, 1000, 100_000, None)] == [eager, blocks, whole, whole]


def test_a_tie_goes_to_the_earlier_start():
    blocks, whole = row(10, 0.51), row(60, 0.5, is_as_it_is=True)
    assert ranking.best([row(0, 1), whole, blocks], None) is blocks


def test_noise_is_no_reason_for_a_patch():
    as_it_is = row(20, 0.5, is_as_it_is=True)
    assert all(ranking.best([as_it_is, row(19, 0.49)], steps) is as_it_is for steps in (None, 10, 10_000))
    eager = row(0, 1, is_as_it_is=True)
    assert all(ranking.best([eager, row(5, 0.98)], steps) is eager for steps in (None, 10_000))


def test_a_row_that_is_tied_with_both_the_fastest_and_eager_does_not_win():
    eager, between, fastest = row(0, 1, is_as_it_is=True), row(5, 0.96), row(60, 0.92)
    assert ranking.best([eager, between, fastest], None) is fastest


def test_a_row_that_is_ruled_out_never_wins():
    eager, wrong = row(0, 1), row(1, 0.1, problem="differs", is_as_it_is=True)
    assert ranking.best([eager, wrong], None) is eager and ranking.best_from([eager, wrong]) == {eager: 1}
    assert ranking.best([wrong], 10) is None


def test_a_setting_has_to_earn_its_place():
    plain, frozen, rounded = row(10, 0.5), row(9.5, 0.49), row(0, 0.5)
    frozen.choice, rounded.choice = Choice(settings=("freezing",)), Choice(settings=("bfloat16",))
    assert ranking.best([row(0, 1), rounded, frozen, plain], None) is plain


def test_with_a_length_the_least_total_wins_unless_eager_is_as_good():
    blocks, whole = row(27, 0.0245), row(47, 0.0225)
    assert ranking.best([row(0, 0.03), blocks, whole], 20_000) is whole
    assert ranking.best([eager := row(0, 0.0255), blocks, whole], 20_000) is eager
