"""The program's settings for the garbage collector outlast our work."""

import gc

import pytest

from slotwise.garbage import seldom_collecting


@pytest.fixture(autouse=True)
def usual_settings():
    usual = gc.get_threshold()
    yield
    gc.set_threshold(*usual)


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_they_are_put_back_whichever_of_two_threads_ends_first(order):
    gc.set_threshold(500, 7, 8)
    works = [seldom_collecting(), seldom_collecting()]
    for work in works:
        work.__enter__()
    assert gc.get_threshold()[0] > 500
    for number in order:
        works[number].__exit__(None, None, None)
    assert gc.get_threshold() == (500, 7, 8)


def test_a_collector_that_is_off_stays_off():
    gc.set_threshold(0)
    with seldom_collecting():
        assert gc.get_threshold()[0] == 0
