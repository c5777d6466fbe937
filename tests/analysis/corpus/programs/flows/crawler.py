"""A crawler whose jobs make more jobs, down to a fixed depth."""

from linda_client import connect, formal

LINKS = {"/": ["/a", "/b"], "/a": ["/", "/c"], "/b": ["/c"], "/c": []}


def crawl(web):
    pages = web.claims(
        "visit", formal("path", str), formal("depth", int), where="depth < 9", order_by="depth", until_empty=True
    )
    for claim in pages:
        with claim:
            page = claim.match
            for link in LINKS[page.path]:
                claim.space("web").out("visit", link, page.depth + 1, once=link)
            claim.space("web").out("seen", page.path)


with connect() as client:
    web = client.space("web")
    web.out("visit", "/", 0, once="/")
    crawl(web)
    assert sorted(path for _, path in web.in_many("seen", str)) == sorted(LINKS)
