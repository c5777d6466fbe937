"""A sink's `when=`, split into what the server judges and what stays in the client. `split` does it, for both the
`live` class and the `static` report."""
