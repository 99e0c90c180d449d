"""The TPC-H queries against DuckDB. RUNJOIN_TPCH_SCALE sets the scale factor."""

import os
import re
import shutil
import subprocess
import sysconfig
from decimal import Decimal
from pathlib import Path

import duckdb
import pytest

QUERIES = re.split(r"^-- Q\d+\n", Path(__file__).with_name("tpch.sql").read_text(), flags=re.MULTILINE)[1:]
# Large enough that every query selects something.
SCALE = os.environ.get("RUNJOIN_TPCH_SCALE", "0.02")


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tpch")
    generator = shutil.which("tpchgen-cli", path=sysconfig.get_path("scripts"))
    command = [generator, "parquet", "--quiet", "-s", SCALE, "--row-group-bytes=1000000", "-o", folder]
    subprocess.run(command, check=True)
    return {path.stem: path for path in folder.glob("*.parquet")}


def oracle(text, tables):
    with duckdb.connect() as connection:
        for name, path in tables.items():
            connection.read_parquet(str(path)).create_view(name)
        for statement in connection.extract_statements(text):
            given = connection.execute(statement).fetchall()
            if statement.type == duckdb.StatementType.SELECT:
                rows = given
    return rows


def close_to(value):
    # DuckDB gives quotients as floats, and DataFusion as decimals of six places or more.
    return pytest.approx(value, rel=1e-9, abs=2e-6) if isinstance(value, float) else value


@pytest.mark.parametrize("number", range(1, 23))
def test_query_agrees_with_duckdb(sql, tables, number):
    text = QUERIES[number - 1]
    expected = oracle(text, tables)
    assert expected and None not in expected[0]
    rows = sql.rows(text, **{name: path for name, path in tables.items() if name in text})
    assert len(rows) == len(expected)
    for row, wanted in zip(rows, expected, strict=True):
        pairs = zip(row, wanted, strict=True)
        row = [float(a) if isinstance(a, Decimal) and isinstance(b, float) else a for a, b in pairs]
        assert row == [close_to(value) for value in wanted]
