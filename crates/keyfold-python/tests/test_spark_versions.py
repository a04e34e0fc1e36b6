"""Spark Connect, and the oldest Spark, each in a process of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

if not shutil.which("java"):
    pytest.skip("Spark needs Java, which is not installed", allow_module_level=True)


def printed(folder, kind, **settings):
    # A Spark of another version that this process has started leaves its home behind.
    environment = {name: value for name, value in os.environ.items() if "SPARK" not in name}
    command = [sys.executable, Path(__file__).with_name("any_spark.py"), folder, kind]
    done = subprocess.run(
        command, env=environment | settings, capture_output=True, text=True, timeout=600
    )
    assert done.returncode == 0, done.stderr[-4000:]
    return done.stdout


def test_spark_connect(tmp_path):
    assert "agreed on 110 groups" in printed(tmp_path, "connect")


@pytest.mark.skipif("OLDEST_SPARK" not in os.environ, reason="OLDEST_SPARK names no folder")
def test_the_oldest_spark(tmp_path):
    path = os.pathsep.join([os.environ["OLDEST_SPARK"], *sys.path])
    assert "110 groups with pyspark 3.5.0" in printed(tmp_path, "classic", PYTHONPATH=path)
