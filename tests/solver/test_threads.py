"""BLAS has one thread during a fit, whichever of the caller's threads the fit runs on."""

from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_limits

from regressd.solver.base.threads import serial_blas


def test_one_thread_may_begin_the_first_fit_and_another_end_the_last():
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(1) as other:
        guard = type(serial_blas)()

        def counts():
            return {library.get_num_threads() for library in guard._libraries}

        other.submit(guard.__enter__).result()
        assert counts() == {1}
        guard.__exit__()
        assert counts() == {2}
