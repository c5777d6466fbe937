"""The store on PostgreSQL, which several servers can share."""

from linda.errors import StoreError

try:
    import asyncpg  # noqa: F401
except ImportError:
    raise StoreError("a PostgreSQL store needs the extra `postgres`: pip install 'linda-space[postgres]'") from None
