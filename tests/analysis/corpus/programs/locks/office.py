"""Two office jobs that both need the scanner and the printer."""

import time
from threading import Barrier, Thread

from linda_client import connect

SCANNER = "scanner"
PRINTER = "printer"
office = connect().space("office")
morning = Barrier(2)
tray = []


def photocopy(pages):
    for page in pages:
        morning.wait()
        with office.hold(SCANNER):
            time.sleep(0.03)
            with office.hold(PRINTER):
                tray.append(page.upper())


def fax(pages):
    for page in pages:
        morning.wait()
        with office.hold(SCANNER):
            time.sleep(0.03)
            with office.hold(PRINTER):
                tray.append(f"receipt for {page}")


office.out(SCANNER)
office.out(PRINTER)
clerks = [Thread(target=photocopy, args=(["a", "b"],)), Thread(target=fax, args=(["c", "d"],))]
for clerk in clerks:
    clerk.start()
for clerk in clerks:
    clerk.join()
assert len(tray) == 4
