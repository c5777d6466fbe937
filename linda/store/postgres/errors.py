"""What PostgreSQL's and asyncpg's errors mean to a store: whether waiting can mend them, and their cause in words."""

import re
import ssl

import asyncpg

from linda.errors import StoreError

MALFORMED = (
    "the store's address is malformed; it looks like "
    "postgresql://user:password@host:5432/database, with special characters percent-encoded"
)

_PASSING = (
    OSError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.InvalidTransactionStateError,  # a demoted primary, or a transaction that idled too long
    asyncpg.TransactionRollbackError,
    asyncpg.TooManyConnectionsError,
    asyncpg.LockNotAvailableError,
)
KNOWN = (*_PASSING, asyncpg.PostgresError)

# PgBouncer gives its refusals the same code as an outage, and asyncpg does that for a server without TLS.
_REFUSAL = re.compile("authentication failed|no such (database|user)|unsupported startup|SSL required|rejected SSL")
_CUT_SHORT = (ssl.SSLEOFError, ssl.SSLSyscallError, ssl.SSLZeroReturnError)


class Away(StoreError):
    """No primary confirmed what was asked. It may have happened, and asking again later may succeed."""


def is_passing(error: Exception) -> bool:
    """Whether an error may go away by itself."""
    return isinstance(error, _PASSING)


def is_refusal(error: Exception) -> bool:
    """Whether a failure to connect lasts until somebody changes a setting."""
    if isinstance(error, ssl.SSLError):
        return not isinstance(error, _CUT_SHORT)
    return isinstance(error, ValueError) or not is_passing(error) or bool(_REFUSAL.search(str(error)))


def cause_of(error: Exception) -> str:
    """An error in words, with a remedy where there is one."""
    text = " ".join(str(error).split()) or type(error).__name__
    match error:
        case ssl.SSLCertVerificationError():
            remedy = "check the host's name, and give the authority's certificate with sslrootcert="
            return f"its certificate is not trusted ({error.verify_message}); {remedy}"
        case TimeoutError():
            return "no answer came in time; the database, or its synchronous standby, may be out of reach"
        case asyncpg.LockNotAvailableError():
            return "another session keeps a lock, as a commit does while it waits for a synchronous standby"
        case asyncpg.DuplicatePreparedStatementError() | asyncpg.InvalidSQLStatementNameError():
            return "a prepared statement met another session; a pooler such as PgBouncer must pool by session"
    return text
