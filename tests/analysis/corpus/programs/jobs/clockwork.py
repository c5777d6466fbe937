"""The server computes roots with `eval`, and beats time with a schedule."""

from linda_client import connect, expr, template

with connect() as client:
    ts = client.space("clockwork")
    ts.schedule("metronome", "tick", every=0.1, replace=("tick",))
    for n in (4, 9):
        ts.eval("root", n, expr("sqrt(x)", x=n))
    ts.in_("tick")
    ts.unschedule("metronome")
    assert ts.in_(template('("root", 9, ?value:float)')).value == 3.0
