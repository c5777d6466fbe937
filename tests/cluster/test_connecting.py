"""Reaching the database as it is deployed: late, behind PgBouncer, with TLS, and as a role with few rights."""

import asyncio
import os
import signal
from types import SimpleNamespace

import pytest
import trustme

import linda_client
from linda.errors import StoreError
from linda.space.journal import Changes
from linda.store import open_store
from linda.store.postgres.errors import Away
from tests.rig.http import request
from tests.rig.postgres import Cluster, PgBouncer, locking, start_postgres, through
from tests.rig.programs import Process, require, unix_only
from tests.rig.waiting import until

pytestmark = unix_only


async def works(url):
    store = await open_store(url)
    try:
        await store.commit(Changes.of({("a", "row", 1): "x"}))
        return list(await store.load()) == [("a", "row", [1], ["x"])]
    finally:
        await store.close()


async def refusal(url):
    """The message of a failure for which a node would not wait."""
    with pytest.raises(StoreError) as refused:
        await open_store(url)
    assert not isinstance(refused.value, Away)
    return str(refused.value)


@pytest.fixture(scope="module")
def secure():
    """A PostgreSQL with TLS, whose authority's certificate is `ca.pem` in its folder."""
    authority = trustme.CA()
    with start_postgres() as postgres:
        authority.cert_pem.write_to_path(postgres.folder / "ca.pem")
        pem, owner = postgres.folder / "server.pem", postgres.folder.stat()
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
        pem.chmod(0o600)
        os.chown(pem, owner.st_uid, -1)
        postgres.configure(ssl="on", ssl_cert_file=pem, ssl_key_file=pem)
        postgres.stop()
        postgres.start()
        yield postgres


def test_a_node_waits_for_its_database_and_says_when_it_cannot_serve():
    with start_postgres() as postgres:
        postgres.stop()
        command = require("linda"), "serve", "--port", 0, "--store", postgres.url()
        with Process(*command) as process, Process(*command) as impatient:
            until(lambda: "waiting for the database" in process.stderr and "waiting" in impatient.stderr)
            impatient.signal(signal.SIGTERM)
            assert impatient.output() == []
            postgres.start()
            node = SimpleNamespace(port=int(process.line().rpartition(":")[2]))
            for change, status, serving in ((lambda: None, 200, 1), (postgres.stop, 503, 0), (postgres.start, 200, 1)):
                change()
                until(lambda status=status: request(node, "GET", "/healthz").status == status)
                assert f"linda_serving {serving}.0" in request(node, "GET", "/metrics").data.decode()
            assert "Traceback" not in process.stderr + impatient.stderr and postgres.password not in process.stderr


def test_a_cluster_works_through_pgbouncer_by_session(postgres):
    with PgBouncer(postgres) as bouncer, Cluster(postgres) as cluster:
        cluster.store = through(cluster.store, bouncer)
        first = cluster.add()
        with linda_client.connect(first.url) as client:
            client.space().out("x")
            cluster.await_roster(first, second := cluster.add())
        assert first.stop() == 0
        with linda_client.connect(second.url) as client:
            assert client.space().rd_many(...) == [("x",)]
        assert "ERROR" not in first.stderr + second.stderr


async def test_pgbouncers_refusal_of_a_password_is_no_outage(postgres):
    with PgBouncer(postgres) as bouncer:
        url = through(postgres.url(), bouncer).replace(postgres.password, "wrong")
        assert "authentication failed" in await refusal(url)


async def test_a_session_that_lacks_its_prepared_statements_is_blamed_on_pooling(postgres):
    store = await open_store(postgres.new_database())
    try:
        await store.tokens()
        async with store.database.connection() as connection:
            await connection.execute("DEALLOCATE ALL")
        with pytest.raises(StoreError, match="must pool by session"):
            await store.tokens()
    finally:
        await store.close()


@pytest.mark.parametrize(
    "query", ["connect_timeout=10", "channel_binding=prefer&gssencmode=disable", "keepalives=1&keepalives_idle=30"]
)
async def test_libpqs_parameters_are_accepted(postgres, query):
    assert await works(f"{postgres.new_database()}?{query}")


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("channel_binding=require", "requires channel_binding"),
        ("connect_timeout=soon", "connect_timeout"),
        ("sslmode=require", "rejected SSL"),
        ("sslmode=sure", "`sslmode` parameter must be one of"),
        ("sslmode=require&sslrootcert=system", "needs sslmode=verify-full"),
        ("sslmode=verify-full&sslrootcert=/no/such.pem", "cannot read /no/such.pem"),
        ("colour=red", 'parameter "colour"'),
    ],
)
async def test_a_parameter_that_cannot_be_honoured_is_named(postgres, query, cause):
    assert cause in await refusal(f"{postgres.url()}?{query}")


async def test_a_certificate_is_checked_against_a_file_or_the_systems_authorities(secure, tmp_path, monkeypatch):
    trusted, other = secure.folder / "ca.pem", tmp_path / "other.pem"
    trustme.CA().cert_pem.write_to_path(other)
    assert await works(f"{secure.new_database()}?sslmode=verify-full&sslrootcert={trusted}")
    for query in (f"sslmode=verify-full&sslrootcert={other}", "sslrootcert=system"):
        assert "certificate is not trusted" in await refusal(f"{secure.url()}?{query}")
    monkeypatch.setenv("SSL_CERT_FILE", str(trusted))
    assert await works(f"{secure.new_database()}?sslrootcert=system")


async def test_a_role_needs_only_a_schema_and_its_timeouts_do_not_apply(postgres, name):
    url, role = postgres.new_database(), name.replace("-", "_")
    postgres.sql(url, f"CREATE ROLE {role} LOGIN PASSWORD '{postgres.password}'")
    limited = url.replace("//linda:", f"//{role}:")
    assert "permission denied for database" in await refusal(limited)
    postgres.sql(url, f"CREATE SCHEMA linda AUTHORIZATION {role}")
    for timeout in ("statement_timeout", "lock_timeout", "idle_in_transaction_session_timeout"):
        postgres.sql(url, f"ALTER ROLE {role} SET {timeout} = '200ms'")
    store = await open_store(limited)
    try:
        store.persistent = False
        with locking(url, "linda.log"):
            committing = asyncio.create_task(store.commit(Changes.of({("a", "row", 1): "x"})))
            slow = (
                f"SELECT pid FROM pg_stat_activity WHERE usename = '{role}' AND query_start < now() - interval '0.5 s'"
            )
            await asyncio.to_thread(until, lambda: committing.done() or postgres.sql(url, slow))
        await committing
        assert list(await store.load()) == [("a", "row", [1], ["x"])]
    finally:
        await store.close()
