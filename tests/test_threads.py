"""The GIL, Ctrl-C and exit. Each case has a process of its own, so that a deadlock is only a failure."""

import sys

import pytest

# A join that never ends and gives no rows. `started` is set once it is reading.
ENDLESS = """
started = threading.Event()
def batches():
    while True:
        started.set()
        {step}
keys = pa.record_batch({{"k": range(5000)}})
source = pa.RecordBatchReader.from_batches(keys.schema, batches())
result = runjoin.join(source, pa.table({{"k": [{key}]}}), on="k", build="right")
"""
READS = [
    "result.to_arrow()",
    "result.write('out.parquet')",
    "pa.table(result)",
    "runjoin.join(result, keys, on='k').to_arrow()",
]


@pytest.mark.parametrize("step", ["yield keys", "time.sleep(3600); yield keys"])
@pytest.mark.parametrize("read", READS)
def test_ctrl_c(script, read, step):
    interrupt = f"""
threading.Thread(target=lambda: started.wait() and os.kill(os.getpid(), signal.SIGINT)).start()
try:
    {read}
except KeyboardInterrupt:
    print("KeyboardInterrupt", os.listdir())
except pa.ArrowInvalid as error:
    print("pyarrow's error" if "KeyboardInterrupt" in str(error) else error, os.listdir())
"""
    expected = "pyarrow's error" if read.startswith("pa.") else "KeyboardInterrupt"
    assert script(ENDLESS.format(step=step, key=-1) + interrupt) == f"{expected} []"


def test_ctrl_c_stops_a_join_of_tables(script):
    """Such a join runs on the calling thread. This one has 40 billion rows to look up, and gives few rows."""
    source = """
        batch = pa.record_batch({"k": range(1, 4_000_000, 2)})
        many = pa.Table.from_batches([batch] * 20_000)
        result = runjoin.join(many, pa.table({"k": [0, 4_000_000]}), on="k")
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            result.to_arrow()
        except KeyboardInterrupt:
            print("stopped", result.report)
    """
    assert script(source) == "stopped None"


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_dropped_stream_stops_its_threads(script):
    drop = """
def running():
    names = []
    for task in os.listdir("/proc/self/task"):
        try:
            names.append(open(f"/proc/self/task/{task}/comm").read())
        except OSError:
            pass
    return "runjoin\\n" in names
stream = pa.RecordBatchReader.from_stream(result)
stream.read_next_batch()
print(running())
del stream
while running():
    time.sleep(0.01)
"""
    assert script(ENDLESS.format(step="yield keys", key=1) + drop) == "True"


def test_exit_while_a_stream_is_running(script):
    leave = "stream = pa.RecordBatchReader.from_stream(result)\nprint(stream.read_next_batch()['k'][0])"
    assert script(ENDLESS.format(step="time.sleep(0.001); yield keys", key=1) + leave) == "1"


@pytest.mark.parametrize(
    "read", ["len(pl.DataFrame(result))", "len(pa.table(result))", "len(result.to_arrow())"]
)
def test_generators_as_inputs_do_not_deadlock(script, read):
    source = f"""
        import polars as pl
        def stream():
            batches = (pa.record_batch({{"k": range(i, i + 1000)}}) for i in range(0, 50_000, 1000))
            return pa.RecordBatchReader.from_batches(pa.schema({{"k": pa.int64()}}), batches)
        result = runjoin.join(stream(), runjoin.join(stream(), stream(), on="k"), on="k")
        print({read})
    """
    assert script(source) == "50000"


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_threads_end_soon_after_a_join(script):
    source = """
        keys = pa.table({"k": range(300_000)})
        before = len(os.listdir("/proc/self/task"))
        print(len(runjoin.join(keys, keys, on="k", threads=4).to_arrow()))
        while len(os.listdir("/proc/self/task")) > before:
            time.sleep(0.01)
    """
    assert script(source) == "300000"


def test_a_forked_process_joins_on_threads_of_its_own(script):
    source = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        keys = pa.table({"k": range(300_000)})
        rows = lambda: len(runjoin.join(keys, keys, on="k", threads=4).to_arrow())
        for _ in range(20):
            rows()
            if not (child := os.fork()):
                os._exit(rows() != 300_000)
            assert os.waitpid(child, 0)[1] == 0
        print(rows())
    """
    assert script(source) == "300000"


def test_a_stream_that_was_begun_before_a_fork_fails_in_the_child(script):
    source = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        keys = pa.table({"k": [1] * 2000})
        result = runjoin.join(keys, keys, on="k")
        begun, unread = pa.RecordBatchReader.from_stream(result), pa.RecordBatchReader.from_stream(result)
        rows = len(begun.read_next_batch())
        if not (child := os.fork()):
            try:
                begun.read_all()
            except pa.ArrowInvalid as error:
                del begun
                os._exit("fork" not in str(error) or len(unread.read_all()) != 4_000_000)
            os._exit(1)
        print(os.waitpid(child, 0)[1], rows + len(begun.read_all()))
    """
    assert script(source) == "0 4000000"


def test_an_input_that_wakes_while_the_interpreter_exits(script):
    """An object that is finalised with its module wakes the input, and waits for it to ask for the GIL."""
    source = """
        import sys, types
        wake, waker = os.pipe()
        class Alarm:
            def __del__(self, write=os.write, sleep=time.sleep, waker=waker):
                write(waker, b"!")
                sleep(0.3)
        sys.modules["last"] = types.ModuleType("last")
        sys.modules["last"].alarm = Alarm()
        keys, waiting = pa.record_batch({"k": range(5000)}), threading.Event()
        def batches():
            waiting.set()
            os.read(wake, 1)
            yield keys
        result = runjoin.join(pa.RecordBatchReader.from_batches(keys.schema, batches()), keys, on="k")
        threading.Thread(target=lambda: waiting.wait() and os.kill(os.getpid(), signal.SIGINT)).start()
        try:
            result.to_arrow()
        except KeyboardInterrupt:
            print("stopped")
    """
    assert script(source) == "stopped"


def test_two_pipes_with_one_writer(script):
    source = """
        import subprocess
        os.mkfifo("a"), os.mkfifo("b")
        writer = subprocess.Popen("(echo k; seq 100000) | tee a > b", shell=True)
        print(len(runjoin.join("a", "b", on="k", threads=1).to_arrow()), writer.wait())
    """
    assert script(source) == "100000 0"
