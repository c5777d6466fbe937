"""What a token may do. Each right includes those before it."""

from enum import IntEnum


class Right(IntEnum):
    NONE = 0  # for a request about the client's own connection, transactions or subscriptions
    READ = 1
    WRITE = 2
    ADMIN = 3

    def __str__(self) -> str:
        return self.name.lower()
