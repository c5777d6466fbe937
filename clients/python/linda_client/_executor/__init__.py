"""`ts.executor()`: a `concurrent.futures.Executor` whose calls are evals."""
