"""By default, a process whose address space is capped spills or is refused, and never dies."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces such a cap")

CAPPED = """
import resource, threading
import numpy as np, pyarrow as pa

# Any cap at all has the package choose an allocator whose address space follows what it holds.
resource.setrlimit(resource.RLIMIT_AS, (1 << 40,) * 2)
import keyfold as kf

ROWS, MEANS = 1 << 14, {str(n): kf.mean("v") for n in range(24)}

def batches(count):
    for start in range(0, count * ROWS, ROWS):
        keys = np.arange(start, start + ROWS) * 0x2545F4914F6CDD1D
        times = pa.array(keys * 0, pa.timestamp("s"))
        yield pa.record_batch({"k": keys, "v": np.ones(ROWS), "t": times})

def cap(more):
    pages = int(open("/proc/self/statm").read().split()[0])
    resource.setrlimit(resource.RLIMIT_AS, (pages * resource.getpagesize() + more,) * 2)

def outcome(call):
    try:
        print(call())
    except kf.MemoryLimitError as error:
        print(error)
"""


def capped(code):
    """glibc is kept from reserving 64 MiB for each thread, which would be most of a small cap."""
    environment = {"MALLOC_ARENA_MAX": "1"}
    done = subprocess.run(
        [sys.executable, "-c", CAPPED + code],
        capture_output=True,
        text=True,
        env=os.environ | environment,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_more_groups_than_fit_are_spilled_even_by_several_runs_at_once():
    printed = capped("""
def count():
    state = MEANS | {"rows": kf.count()}
    answer = kf.combine_per_key(batches(40), "k", state, having=kf.col("rows") > 1, threads=1)
    with printing:
        print(answer.report.rows, len(answer), answer.report.spilled_bytes > 0, flush=True)

printing = threading.Lock()
count_all = [threading.Thread(target=count) for _ in range(2)]
next(batches(1))
cap(300 << 20)
for each in count_all:
    each.start()
""")
    assert printed.split() == ["655360", "0", "True"] * 2


@pytest.mark.parametrize(
    ("code", "way_out"),
    [
        ('kf.combine_per_key(batches(130), "k", MEANS, threads=1)', "read it as a stream"),
        (
            'kf.combine_per_key(batches(1500), [], {"all": kf.to_list("k")}, threads=1)',
            "approximate",
        ),
    ],
)
def test_what_cannot_fit_is_refused_with_the_way_out(code, way_out):
    assert way_out in capped(f"next(batches(1))\ncap(300 << 20)\noutcome(lambda: {code})")


def test_a_full_stream_can_be_saved_and_advanced(tmp_path):
    printed = capped(f"""
stream = kf.Aggregator(None, "k", MEANS, window=kf.fixed("t", "1s"), panes=kf.panes(), threads=1)
next(batches(1))
cap(300 << 20)
outcome(lambda: [stream.push(batch) for batch in batches(1000)])
stream.save({str(tmp_path / "checkpoint")!r})
print(len(stream.advance(1)) % ROWS == 0)
stream.push(next(batches(1)))
""")
    assert "open windows" in printed and printed.endswith("True\n")
