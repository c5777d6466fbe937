"""Patients are records, and are seen by urgency."""

from dataclasses import dataclass

from linda_client import connect, formal


@dataclass
class Patient:
    name: str
    age: int


def admit(ward):
    ward.out("patient", Patient("Ann", 71), 2)
    ward.out("patient", Patient("Bob", 34), 9)
    ward.out("patient", Patient("Cy", 8), 5)


def urgent(ward):
    while m := ward.inp(
        "patient",
        formal("who", Patient),
        formal("urgency", int),
        where=lambda urgency: urgency >= 5,
        order_by="-urgency",
    ):
        yield m.who.name


with connect() as client:
    ward = client.space("ward")
    admit(ward)
    assert list(urgent(ward)) == ["Bob", "Cy"]
