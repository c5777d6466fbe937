"""The processes that run evals' functions, and the embedded server that starts them on demand."""
