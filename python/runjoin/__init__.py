"""Joins two tables of any size, exactly, inside a memory limit.

>>> import pyarrow as pa, runjoin
>>> orders = pa.table({"customer": [2, 1, 2], "total": [5, 7, 9]})
>>> customers = pa.table({"customer": [1, 2], "name": ["Ada", "Ben"]})
>>> runjoin.join(orders, customers, on="customer", order="left").to_arrow()["name"].to_pylist()
['Ben', 'Ada', 'Ben']
"""

import atexit

from runjoin import _native
from runjoin._asof import join_asof
from runjoin._errors import (
    ArgumentTypeError,
    DataError,
    Error,
    ExistingFileError,
    FileError,
    FilePermissionError,
    GuardError,
    InternalError,
    MemoryLimitError,
    MissingFileError,
    UsageError,
)
from runjoin._join import join
from runjoin._result import Result
from runjoin._runs import decode, encode, inspect

__version__ = _native.__version__
__all__ = [
    "ArgumentTypeError",
    "DataError",
    "Error",
    "ExistingFileError",
    "FileError",
    "FilePermissionError",
    "GuardError",
    "InternalError",
    "MemoryLimitError",
    "MissingFileError",
    "Result",
    "UsageError",
    "decode",
    "encode",
    "inspect",
    "join",
    "join_asof",
]

# Tracebacks and help then show the names that users import.
for _name in __all__:
    globals()[_name].__module__ = __name__

atexit.register(_native.shut_down)
