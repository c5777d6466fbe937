"""Tell me when someone else changes this document.

    python examples/shared_document.py

A document is a tuple that each save replaces. The guard compares the writer's name with the subscriber's own, so nobody
hears of their own saves. The example runs on a server of its own, unless LINDA_URL names one.
"""

import os
import secrets
from contextlib import ExitStack

from linda_client import Client, connect, embedded, formal


class Editor:
    def __init__(self, client: Client, name: str, space: str, title: str) -> None:
        self.name, self.title, self.documents = name, title, client.space(space)
        self.changes = self.documents.subscribe(
            "document", title, formal("text", str), where="meta.source != me", params={"me": name}
        )

    def save(self, title: str, text: str) -> None:
        self.documents.out("document", title, text, replace=("document", title, str))

    def hear(self) -> None:
        change = self.changes.next()
        print(f"{self.name} hears that {change.meta.source} changed {self.title}: {change.text}")


def main() -> None:
    with connect() if os.environ.get("LINDA_URL") else embedded() as client, ExitStack() as cleanup:
        documents = client.space(f"documents-{secrets.token_hex(4)}")
        cleanup.callback(documents.drop)
        author, reviewer = (
            Editor(cleanup.enter_context(connect(client.url, name=name)), name, documents.name, "the plan")
            for name in ("author", "reviewer")
        )
        author.save("the plan", "Ship in May.")
        reviewer.save("the budget", "Spend less.")
        reviewer.save("the plan", "Ship in June.")
        reviewer.hear()
        author.hear()
        print("the plan now says:", documents.rd("document", "the plan", formal("text")).text)


if __name__ == "__main__":
    main()
