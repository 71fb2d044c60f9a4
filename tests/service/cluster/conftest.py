import pytest


@pytest.fixture(scope="session")
def start_cluster():
    """A Dask cluster that listens on loopback only."""
    distributed = pytest.importorskip("distributed", reason="needs the cluster extra")

    def start(**options):
        loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
        return distributed.LocalCluster(
            threads_per_worker=1, scheduler_kwargs={"dashboard": False}, **loopback, **options
        )

    return start
