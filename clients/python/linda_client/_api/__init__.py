"""The operations, each written once for both clients, and the values that they take and return."""
