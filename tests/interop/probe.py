"""Gives one consumer the sample by one route, and prints a line of JSON for each step.

    python probe.py CONSUMER file|stream|c OFFER

It is a program so that a consumer's crash ends only this process. It writes in the current directory.
"""

import json
import sys

import pyarrow as pa
import sample
from consumers import CONSUMERS, ArrowCpp

EXTENSIONS = {"file": "arrow", "stream": "arrows"}
PLAIN_SCHEMA = pa.schema({"row": pa.int64(), "state": pa.string(), "level": pa.int64()})


def steps(consumer, route, offer):
    """Each step's name and a function that runs it on a fresh read, giving what `observe` does."""
    result = source = sample.join("plain" if offer == "plain" else "auto")
    if route != "c":
        source = f"joined.{EXTENSIONS[route]}"
        result.write(source)

    def read():
        if offer.startswith("to_"):
            return getattr(result, offer)()
        if offer == "requested_schema":
            return consumer.read_c(pa.RecordBatchReader.from_stream(result, schema=PLAIN_SCHEMA).read_all())
        return getattr(consumer, f"read_{route}")(source)

    def write_back():
        checker = ArrowCpp()
        if route == "c":
            return checker.observe(checker.read_c(read()))
        written = route if hasattr(consumer, f"write_{route}") else "file"
        path = f"back.{EXTENSIONS[written]}"
        getattr(consumer, f"write_{written}")(read(), path)
        return checker.observe(getattr(checker, f"read_{written}")(path))

    return {
        "read": lambda: consumer.observe(read()),
        "slice": lambda: consumer.observe(consumer.slice(read(), sample.OFFSET, sample.LENGTH)),
        "filter": lambda: consumer.observe(consumer.filter(read())),
        "write": write_back,
    }


def main(name, route, offer):
    for step, run in steps(CONSUMERS[name](), route, offer).items():
        try:
            outcome = dict(zip(["length", "rows", "runs"], run(), strict=True))
        except BaseException as error:  # A Rust panic is no `Exception`.
            outcome = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps({"step": step, **outcome}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
