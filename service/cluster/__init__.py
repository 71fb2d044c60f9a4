"""Running on a Dask cluster. The solver is the same there: only `Source.map` has another executor."""
