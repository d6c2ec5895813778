"""The choice of victims, in virtual time."""

from hypothesis import given, settings
from hypothesis import strategies as st

from xsched._server.swap.victims import Holder, Obstacle, Rates, choose

S = 10**9
RATES = Rates(S / 200, S / 200)  # so that a switch of 100 bytes takes a second
WAITER = Holder(0, is_waiting=True)


def chosen(*others, lack=100, waiter=WAITER, rates=RATES):
    return choose(waiter, others, 100, lack, 0, rates)


def test_a_turn_is_long_beside_the_switch_and_follows_the_share():
    def length_s(share, rates=RATES):
        turns = (Holder(1, 100, share=share, turn_ns=s * S // 10) for s in range(1000))
        return next(each for each in turns if chosen(each, rates=rates) == {1: 100}).turn_ns / S

    assert (length_s(1), length_s(1.5), length_s(0.5)) == (12, 18, 6)
    assert length_s(1, Rates(S / 100, S / 100)) == 24
    assert length_s(1, Rates(0, 0)) == 0.2


def test_a_pause_ends_a_turn_unless_such_pauses_have_proved_short():
    paused = Holder(1, 100, idle_ns=S // 2, turn_ns=S)
    assert chosen(paused) == {1: 100}
    assert chosen(paused._replace(idle_ns=S // 20)) is Obstacle.TURN
    assert chosen(paused._replace(patience_ns=S)) is Obstacle.TURN


def test_a_more_urgent_job_must_have_rested_for_a_whole_turn():
    urgent = Holder(1, 100, priority=1, idle_ns=11 * S)
    assert chosen(urgent) is Obstacle.URGENT
    assert chosen(urgent._replace(idle_ns=12 * S)) == chosen(urgent._replace(is_barred=True))
    assert chosen(Holder(1, 100), waiter=WAITER._replace(share=0)) is Obstacle.URGENT


def test_one_that_moves_whole_spares_those_before_it():
    small, whole = Holder(1, 30, idle_ns=9 * S), Holder(2, 80, True, idle_ns=5 * S)
    assert chosen(small, whole, lack=20) == {1: 20}
    assert chosen(small, whole, lack=70) == {2: 80}
    assert chosen(small, whole, lack=90) == {1: 10, 2: 80}
    assert chosen(small, whole, lack=111) is Obstacle.TOO_LITTLE


TIMES = st.sampled_from([0, S // 100, S, 100 * S])
HOLDERS = st.builds(
    Holder,
    key=st.integers(1, 99),
    movable=st.integers(0, 60),
    moves_whole=st.booleans(),
    priority=st.integers(-1, 1),
    idle_ns=TIMES,
    turn_ns=st.none() | TIMES,
    is_willing=st.booleans(),
    is_barred=st.booleans(),
    share=st.sampled_from([0.5, 1, 1.5]),
    patience_ns=TIMES,
)


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(HOLDERS, max_size=6, unique_by=lambda each: each.key), st.integers(1, 100))
def test_enough_moves_and_no_victim_is_needless(others, lack):
    victims = chosen(*others, lack=lack)
    assert (victims is Obstacle.TOO_LITTLE) == (sum(each.movable for each in others) < lack)
    if isinstance(victims, Obstacle):
        return
    surplus = sum(victims.values()) - lack
    assert surplus >= 0
    for each in (each for each in others if each.key in victims):
        assert each.is_willing and (each.priority <= 0 or each.idle_ns >= S or each.is_barred)
        assert 0 < victims[each.key] <= each.movable
        assert surplus < each.movable == victims[each.key] if each.moves_whole else surplus == 0
