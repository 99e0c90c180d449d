import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sql_processes import Cluster, Sql


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """For tests that do it no harm."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture
def embedded():
    return Sql("--threads=2")


@pytest.fixture(params=["embedded", "cluster"])
def sql(request):
    """Each way to run a query."""
    runner = request.getfixturevalue(request.param)
    return runner.sql if request.param == "cluster" else runner


@pytest.fixture
def save(tmp_path):
    """Writes columns in the format that the name says, in batches of `rows`, and gives the path."""

    def write(name, /, rows=None, **columns):
        path, table = tmp_path / name, pa.table(columns)
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix == ".parquet":
            pq.write_table(table, path, row_group_size=rows)
        else:
            with (pa.ipc.new_file if path.suffix == ".arrow" else pa.ipc.new_stream)(
                path, table.schema
            ) as file:
                file.write_table(table, rows)
        return path

    return write
