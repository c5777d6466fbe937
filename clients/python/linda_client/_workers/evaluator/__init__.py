"""What runs inside one evaluator. The pool that starts and watches it is in the folder above."""
