import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_limits

from regressd.solver.base.threads import map_in_threads, serial_blas


def test_results_come_in_order_whichever_ends_first():
    def slow_at_first(item):
        time.sleep(0.002 * (item % 3 == 0))
        return item

    assert list(map_in_threads(slow_at_first, range(40))) == list(range(40))


def test_the_first_failure_is_raised_although_a_later_one_happens_sooner():
    def fail(item):
        time.sleep(0.02 * (item == 0))
        raise ValueError(f"item {item}")

    with pytest.raises(ValueError, match="item 0"):
        list(map_in_threads(fail, range(9)))


def test_a_map_inside_a_map_stays_on_its_thread():
    def threads_used(_):
        return {threading.get_ident(), *map_in_threads(lambda _: threading.get_ident(), range(9))}

    assert all(len(used) == 1 for used in map_in_threads(threads_used, range(9)))


def test_one_thread_may_begin_the_first_fit_and_another_end_the_last():
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        guard = type(serial_blas)()

        def counts():
            return {library.get_num_threads() for library in guard._libraries}

        other.submit(guard.__enter__).result()
        assert counts() == {1}
        guard.__exit__()
        assert counts() == {2}
