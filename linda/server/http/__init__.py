"""The plain HTTP routes, the dashboard, and who may use them."""
