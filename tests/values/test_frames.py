"""Frames that another program wrote: what a fresh reader gets, and the streams that it refuses."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from linda.match.values.native import canonical
from linda.match.values.rebuilding import rebuild_objects
from linda_client import InvalidValue, Record, connect

pandas, polars, arrow = (pytest.importorskip(name) for name in ("pandas", "polars", "pyarrow"))

CODED = arrow.array(["a", "a"]).dictionary_encode()


def read(library, *tables, **options):
    sink = arrow.BufferOutputStream()
    with arrow.ipc.new_stream(sink, tables[0].schema, options=arrow.ipc.IpcWriteOptions(**options)) as writer:
        for table in tables:
            writer.write_table(table)
    return rebuild_objects(Record(f"linda_{library}_frame", {"arrow": sink.getvalue().to_pybytes()}), {})


def described(column, numpy_type, labels="object"):
    """A table with the metadata that pandas would have written, but for these two types."""
    table = arrow.Table.from_pandas(arrow.table({"a": column}).to_pandas())
    metadata = table.schema.pandas_metadata
    metadata["columns"][0]["numpy_type"], metadata["column_indexes"][0]["numpy_type"] = numpy_type, labels
    return table.replace_schema_metadata({"pandas": json.dumps(metadata)})


def test_a_reader_that_has_written_no_frame_gets_periods_and_intervals(server, name):
    made = "[pandas.Series([1, 2], index) for index in (pandas.period_range('2000', periods=2, freq='M'), "
    made += "pandas.interval_range(0, 2))]"
    reader = f"""if True:
        import pandas, linda_client
        got = linda_client.connect({server.url!r}).space({name!r}).in_("series", list)[1]
        for pair in zip(got, {made}, strict=True):
            pandas.testing.assert_series_equal(*pair)
    """
    with connect(server.url) as client:
        client.space(name).out("series", eval(made))
    subprocess.run([sys.executable, "-c", reader], check=True)


def test_categories_come_back_from_several_chunks_and_from_within_lists():
    parts = [polars.DataFrame({"c": [word], "e": [word], "l": [[word]]}) for word in "ba"]
    kinds = {"c": polars.Categorical, "e": polars.Enum(["a", "b", "c"]), "l": polars.List(polars.Categorical)}
    coded = pandas.DataFrame({"word": pandas.Categorical(["b", "a"]), "n": pandas.Categorical([1, 2])})
    for frame in (polars.concat([part.cast(kinds) for part in parts], rechunk=False), coded, coded.set_index("n")):
        assert rebuild_objects(canonical(frame), {}).equals(frame)


@pytest.mark.parametrize("nested", [False, True])
def test_polars_is_given_no_extension_type(nested):
    field = arrow.field("a", arrow.binary(8), metadata={"ARROW:extension:name": "anything"})
    column = arrow.array([[bytes(8)]], arrow.list_(field)) if nested else arrow.array([bytes(8)], field.type)
    with pytest.raises(InvalidValue, match="extension type"):
        read("polars", arrow.table([column], arrow.schema([arrow.field("a", column.type) if nested else field])))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_encodings_in_which_a_few_bytes_stand_for_many_are_refused(library):
    runs = arrow.RunEndEncodedArray.from_arrays([100], ["text"])
    within = arrow.ListArray.from_arrays([0, 2], arrow.array([b"a", b"a"]).dictionary_encode())
    for column in (runs, arrow.StructArray.from_arrays([runs], ["in"]), within):
        with pytest.raises(InvalidValue, match=r"size is not known|write out in full"):
            read(library, arrow.table({"a": column}))
    with pytest.raises(InvalidValue, match="same bytes"):
        read(library, *[arrow.table({"a": arrow.array(["x" * 10_000]).dictionary_encode()})] * 5)
    longer = arrow.table({"a": arrow.array(["a", "b"]).dictionary_encode()})
    with pytest.raises(InvalidValue, match="adds to a dictionary"):
        read(library, arrow.table({"a": CODED}), longer, emit_dictionary_deltas=True)


def test_metadata_cannot_make_pandas_enlarge_a_frame():
    assert list(read("pandas", described(CODED, "int8"))["a"]) == ["a", "a"]
    for table in (described(CODED, "object"), described(CODED, "int8", labels="S100000")):
        with pytest.raises(InvalidValue, match=r"write out in full|great width"):
            read("pandas", table)


def test_a_series_whose_name_would_come_back_as_a_record_is_refused():
    with pytest.raises(InvalidValue, match="would not come back equal"):
        canonical(pandas.Series([1], name=("a", Path("a"))))
