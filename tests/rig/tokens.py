"""Making tokens as an operator does."""

from click.testing import CliRunner

from linda.cli.main import main
from tests.rig.waiting import PATIENCE, background


def linda_token(store, *words, status=0):
    result = background(CliRunner().invoke, main, ["token", *words, "--store", str(store)]).result(PATIENCE)
    assert result.exit_code == status, result.output
    return result.output.strip()


def bearer(token):
    return {"Authorization": f"Bearer {token}"} if token else {}
