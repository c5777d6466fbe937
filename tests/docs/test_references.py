"""The reference pages list what the code has, and nothing else."""

import re
from dataclasses import MISSING, fields

import pytest

import linda_client
from linda.cli.main import serve
from linda.cli.options import Amount
from linda.errors import LindaError, http_status
from linda.limits import DEFAULT_LIMITS, option
from linda.server.http.rest import ACTIONS
from linda.wire import messages  # noqa: F401  (declares the operations)
from linda.wire.message import MESSAGES
from linda.wire.operations import OPERATIONS
from tests.docs.pages import PAGES, read, table


def code_in(cell):
    return re.findall(r"`([^`]+)`", cell)


def spelled(argument):
    """A required argument is bare, and any other shows its default."""
    default = argument.default if argument.default_factory is MISSING else argument.default_factory()
    if default is MISSING:
        return argument.name
    default = list(default) if type(default) is tuple else default
    words = {"None": "null", "True": "true", "False": "false"}
    text = f"{default:g}" if type(default) is float else repr(default).replace("'", '"')
    return f"{argument.name}={words.get(text, text)}"


def test_the_protocol_lists_every_operation_with_its_arguments_and_defaults():
    listed = {
        code_in(row[0])[0]: (code_in(row[1]), "†" in row[0]) for row in table(read("docs/protocol.md"), "Operations")
    }
    assert listed == {
        op: (list(map(spelled, fields(MESSAGES[op]))), facts.remembered) for op, facts in OPERATIONS.items()
    }


def test_the_http_page_lists_every_action_with_its_members():
    listed = {name: code_in(row[1]) for row in table(read("docs/http.md"), "Actions") for name in code_in(row[0])}
    assert listed == {name: list(action.members) for name, action in ACTIONS.items()}


def test_the_http_page_gives_each_code_its_status():
    statuses = {kind.code: http_status(kind.__new__(kind)) for kind in LindaError.__subclasses__()}
    listed = {code: int(row[1]) for row in table(read("docs/http.md"), "Errors") for code in code_in(row[0])}
    assert listed
    assert listed.items() <= statuses.items()


def test_the_server_page_lists_every_option():
    page = read("docs/server.md")
    listed = {code_in(row[0])[0] for row in table(page, "Options") + table(page, "Limits")}
    assert listed == {parameter.opts[0] for parameter in serve.params}


def test_the_server_page_gives_each_limit_its_default():
    rows = table(read("docs/server.md"), "Limits")
    listed = {code_in(row[0])[0]: Amount().convert(row[1].replace(",", ""), None, None) for row in rows}
    assert listed == {option(name): default for name, default in DEFAULT_LIMITS._asdict().items()}


def test_every_public_name_and_method_of_the_client_is_documented():
    classes = [linda_client.Client, linda_client.Space, linda_client.Claim, linda_client.Handle]
    public = {*linda_client.__all__, *(name for kind in classes for name in dir(kind) if not name.startswith("_"))}
    code = " ".join(span for page in PAGES for line in read(page).splitlines() for span in code_in(line))
    assert public - set(re.findall(r"\w+", code)) == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_that_exist(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", read(page), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    prose = re.sub(r"```.*?```", "", read(page), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_headings_that_exist(page):
    links = re.findall(r"\]\((?!\w+:)([^)#\s]*)#([^)\s]+)\)", read(page))
    assert [(file, name) for file, name in links if name not in anchors(page.parent / file if file else page)] == []


def test_the_events_page_lists_every_key_of_a_listed_subscription(linda):
    listed = {key for row in table(read("docs/events.md"), "Listing subscriptions") for key in code_in(row[0])}
    ts = linda.space()
    ts.subscribe("transient")
    ts.subscribe("stored", group="g")
    assert [set(each) for each in ts.subscriptions()] == [listed, listed]
