"""Each keyword of `runjoin.join` reaches the engine."""

import pyarrow as pa
import pytest
from tables import INNER, rows

import runjoin

LEFT_ONLY = [(4, "e", None), (None, "d", None)]
RIGHT_ONLY = [(3, None, 30), (None, None, 0)]


@pytest.mark.parametrize("plan", [{}, {"strategy": "merge"}, {"build": "left"}, {"build": "right"}], ids=str)
@pytest.mark.parametrize(
    ("how", "expected"),
    [
        (None, INNER),
        ("left", INNER + LEFT_ONLY),
        ("right", INNER + RIGHT_ONLY),
        ("full", INNER + LEFT_ONLY + RIGHT_ONLY),
        ("semi", [(1, "a"), (2, "b"), (2, "c")]),
        ("anti", [(4, "e"), (None, "d")]),
    ],
)
def test_kinds(left, right, how, expected, plan):
    assert rows(runjoin.join(left, right, "k", how, **plan).to_arrow()) == sorted(expected, key=repr)


@pytest.mark.parametrize(
    "keys", [{"left_on": "k", "right_on": "id"}, {"on": "k=id"}, {"on": ("k=id",)}], ids=str
)
def test_keys_with_different_names(left, right, keys):
    assert rows(runjoin.join(left, right.rename_columns(["id", "w"]), **keys)) == INNER


def test_left_on_and_right_on_take_names_literally(left, right):
    left, right = left.rename_columns(["a=b", "v"]), right.rename_columns(["c,d", "w"])
    assert rows(runjoin.join(left, right, left_on="a=b", right_on="c,d")) == INNER


def test_output_columns(left):
    assert runjoin.join(left, left, on="k").schema.names == ["k", "v", "v_right"]
    result = runjoin.join(left, left, on="k", suffix="2", indicator=True, select=["_match", "v2"])
    assert rows(result) == [("both", v) for v in "abbcce"]


def test_how_keys_compare(left, right):
    assert rows(runjoin.join(left, right, on="k", nulls_equal=True)) == [*INNER, (None, "d", 0)]
    messy, clean = pa.table({"k": [" a", "B", "07"]}), pa.table({"k": ["a", "b", "7"]})
    assert rows(runjoin.join(messy, clean, on="k")) == []
    assert rows(runjoin.join(messy, clean, on="k", trim=True)) == [(" a",)]
    assert rows(runjoin.join(messy, clean, on="k", ignore_case=True)) == [("B",)]
    assert rows(runjoin.join(messy, clean, on="k", key_type="int")) == [("07",)]


def test_order(left, right):
    assert runjoin.join(left, right, on="k").sorted_by == []
    by_key = runjoin.join(right, left, on="k", order="key")
    assert (by_key.sorted_by, by_key.to_arrow()["k"].to_pylist()) == (["k"], [1, 2, 2])
    assert runjoin.join(right, left, on="k", order="left").to_arrow()["k"].to_pylist() == [2, 2, 1]


def test_a_false_hint_of_order_changes_no_row(left, right):
    assert rows(runjoin.join(left, right, on="k", left_sorted=True, right_sorted=True)) == INNER


@pytest.mark.parametrize("memory", ["64MiB", 64 << 20])
def test_resources(left, right, memory, tmp_path):
    result = runjoin.join(
        left, right, on="k", memory=memory, threads=3, spill_dir=tmp_path, strategy="hash", build="left"
    )
    assert rows(result) == INNER
    assert (result.report["strategy"], result.report["build_side"]) == ("hash", "left")


def test_csv_options_of_one_side_outrank_those_of_both(tmp_path):
    (tmp_path / "l.csv").write_bytes("a title\nk~v\n1~é\n2~NA\n".encode("cp1252"))
    (tmp_path / "r.csv").write_text("1^NA\n2^-\n")
    result = runjoin.join(
        tmp_path / "l.csv",
        tmp_path / "r.csv",
        on="k=column_1",
        delimiter="~",
        right_delimiter="^",
        null="NA",
        right_null=["-"],
        left_text_encoding="windows-1252",
        left_skip_rows=1,
        right_no_header=True,
    )
    assert rows(result) == [(1, "é", "NA"), (2, None, None)]


def test_each_side_has_a_csv_dialect_of_its_own(tmp_path):
    (tmp_path / "l.csv").write_text("// note\nk,t,v\n1,5,'it^'s, ok'\n2,5\nend\n")
    (tmp_path / "r.csv").write_text('k,t,w\n1,4,"x\n2,4,y"\n')
    options = {"left_quote": "'", "right_quote": "none", "escape": "^", "comment": "//"}
    options |= {"left_skip_footer": 1, "pad_rows": True, "select": ["v", "w"], "order": "left"}
    paths = tmp_path / "l.csv", tmp_path / "r.csv"
    for result in (
        runjoin.join(*paths, on="k", **options),
        runjoin.join_asof(*paths, on="t", by="k", **options),
    ):
        assert [tuple(row.values()) for row in result.to_arrow().to_pylist()] == [
            ("it's, ok", '"x'),
            (None, 'y"'),
        ]
    with pytest.raises(runjoin.Error, match="cannot quote or escape"):
        runjoin.join(*paths, on="k", quote="ab")


def test_normalize_changes_how_keys_compare_but_not_their_text():
    spellings = ["Zu\u0308rich  HB", "Z\u00fcrich\u00a0HB", "Z\u00fcrich \uff28B\u200b"]
    left, right = pa.table({"k": [*spellings, "Zurich HB"]}), pa.table({"k": ["Z\u00fcrich HB"]})
    assert len(runjoin.join(left, right, "k").to_arrow()) == 0
    assert (
        runjoin.join(left, right, "k", normalize=True, order="left").to_arrow()["k"].to_pylist() == spellings
    )


@pytest.mark.parametrize("types", ["day:date,n:int", {"day": "date", "n": "int"}])
def test_each_key_may_have_a_type_of_its_own(types):
    left = pa.table({"day": ["2026-03-20"] * 2, "n": ["7"] * 2, "code": ["007", "7"]})
    right = pa.table({"date": ["2026-03-20T00:00"], "n": ["007"], "code": ["007"]})
    result = runjoin.join(left, right, ["day=date", "n", "code"], key_type=types)
    assert result.to_arrow()["code"].to_pylist() == ["007"]
    with pytest.raises(runjoin.UsageError, match='"day"'):
        runjoin.join(left, right, "n", key_type=types)


def test_a_message_names_an_option_as_its_keyword(tmp_path):
    repeated, target = pa.table({"k": [1, 1]}), tmp_path / "taken.parquet"
    with pytest.raises(runjoin.Error, match='validate="m:1"') as failed:
        runjoin.join(repeated, repeated, "k", validate="m:1").to_arrow()
    assert "--" not in str(failed.value)

    target.touch()
    with pytest.raises(runjoin.Error, match="overwrite=True"):
        runjoin.join(repeated, repeated, "k").write(target)
