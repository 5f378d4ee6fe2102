"""Files, jobs and commits on a real S3 server."""

import itertools
import json
import logging
import os
import pickle
import sys
from contextlib import contextmanager

import numpy as np
import pyarrow as pa
import pyarrow.fs
import pyarrow.parquet as pq
import pytest

import partitioners as P
from partitioners.engine.process_runner import ProcessRunner
from partitioners.storage.listing import check_unchanged, list_files
from partitioners.storage.publish import Target, check_output, publish_file, publishing
from partitioners.storage.schemes import locate
from partitioners.units import MIB
from tests.storage.trees import TABLES
from tests.support import run

pytestmark = pytest.mark.s3

CONTENT = np.random.default_rng(0).bytes(17 * MIB)
# Publishes two parts over an old output, and dies before the nth call that changes anything.
CRASH = """
import os, sys
from partitioners.storage import s3_client
from partitioners.storage.schemes import locate
from tests.storage.test_s3 import publish

steps, started = iter(range(int(sys.argv[2]))), []
def call(self, operation, uri, call=s3_client.S3Settings.call, **parameters):
    started.append(operation == "create_multipart_upload")
    is_change = not operation.startswith(("head", "list", "get")) and not uri.endswith("heartbeat")
    if any(started) and is_change and next(steps, None) is None:
        os._exit(9)
    return call(self, operation, uri, **parameters)
s3_client.S3Settings.call = call
publish(locate(sys.argv[1], {}), [b"new"] * 2)
"""


@pytest.fixture
def folder(s3_server, s3_path):
    return locate(s3_path, s3_server.hadoop)


@pytest.fixture
def seen(s3_server, folder):
    """Every object under the test's folder, and every open upload, as another client sees them."""
    client, where = s3_server.client(), {"Bucket": folder.storage.bucket, "Prefix": f"{folder.path[1:]}/"}

    def look():
        keys = [each["Key"] for each in client.list_objects_v2(**where).get("Contents", ())]
        objects = {key: client.get_object(Bucket=where["Bucket"], Key=key)["Body"].read() for key in keys}
        objects |= {f"{each['Key']} (open)": None for each in client.list_multipart_uploads(**where).get("Uploads", ())}
        return {key.removeprefix(where["Prefix"]): content for key, content in objects.items()}

    return look


@pytest.fixture
def runner(s3_server):
    with ProcessRunner(s3_server.spark) as runner:
        yield runner


def write_parts(stage, contents, attempt="a"):
    names = [f"part-r-{number:05}" for number in range(len(contents))]
    for name, content in zip(names, contents, strict=True):
        (stage.attempts / f"{name}.{attempt}").write_bytes(content)
    return [(f"{name}.{attempt}", name) for name in names]


@contextmanager
def staged(location, one_file=False):
    with publishing(Target(location, overwrite=True), one_file=one_file) as stage:
        yield stage.with_final_names()


def publish(location, contents, one_file=False):
    with staged(location, one_file) as stage:
        stage.accept(write_parts(stage, contents))


def output_of(*contents):
    return {"out/_SUCCESS": b""} | {f"out/part-r-{number:05}": content for number, content in enumerate(contents)}


def test_reads_and_writes_files(folder):
    names = ["a b", "100%", "%41", "a+b", "x=1&y", "what?", "é漢", "in/side"]
    for name in names:
        (folder / name).write_bytes(name.encode())
    (folder / "large").write_bytes(CONTENT)
    (folder / "large").rename(folder / "moved")
    (folder / "empty").write_bytes(b"")
    files = pickle.loads(pickle.dumps(list_files(folder)))
    expected = {name: name.encode() for name in names} | {"moved": CONTENT, "empty": b""}
    assert {
        file.location.path.removeprefix(f"{folder.path}/"): file.location.read_bytes() for file in files
    } == expected
    check_unchanged(files)
    with (folder / "moved").open() as stream:
        stream.seek(9 * MIB)
        assert stream.read(5) == CONTENT[9 * MIB :][:5]
        (folder / "moved").write_bytes(CONTENT[::-1])
        with pytest.raises(OSError, match="Precondition"):
            stream.read(5)
    folder.delete()
    assert folder.stat() is None


def test_a_file_that_fails_leaves_nothing(folder, seen):
    with pytest.raises(ZeroDivisionError), (folder / "file").create() as stream:
        stream.write(CONTENT)
        raise ZeroDivisionError
    (folder / "dropped").create().write(CONTENT)
    assert seen() == {}


def test_nothing_shows_before_the_commit_and_only_the_chosen_attempts_after(folder, seen):
    publish(folder / "out", [b"old"] * 3)
    with staged(folder / "out") as stage:
        write_parts(stage, [b"stray"] * 2, "b")
        stage.accept(write_parts(stage, [CONTENT, b""]))
        (stage.output / "_manifest.json").write_bytes(b"{}")
        visible = {key: content for key, content in seen().items() if key.startswith("out/") and content is not None}
        assert visible == output_of(*[b"old"] * 3)
    assert seen() == output_of(CONTENT, b"") | {"out/_manifest.json": b"{}"}


def test_parts_that_are_named_late_are_copied(folder, seen):
    for day in ("1", "2"):
        with publishing(Target(folder / "out", overwrite=True)) as stage:
            (first, _), (second, _) = write_parts(stage, [CONTENT, day.encode()])
            stage.accept([(first, "day=0/part-r-00000"), (second, "other")])
            stage.rename("other", f"day={day}/part-r-00000")
    assert seen() == {"out/_SUCCESS": b"", "out/day=0/part-r-00000": CONTENT, "out/day=2/part-r-00000": b"2"}


def test_a_failed_job_and_its_late_tasks_leave_no_trace(folder, seen):
    publish(folder / "out", [b"old"])
    with pytest.raises(ZeroDivisionError), staged(folder / "out") as stage:
        stage.accept(write_parts(stage, [b"new"] * 2))
        with pytest.raises(P.StorageError, match="Another job is writing"):
            publish(folder / "out", [b"other"])
        late = (stage.attempts / "part-r-00002.a").create()
        raise ZeroDivisionError
    for action in (late.close, lambda: write_parts(stage, [b"late"])):
        with pytest.raises(OSError, match="has ended"):
            action()
    assert seen() == output_of(b"old")


@pytest.mark.parametrize("steps", [(3, 11), pytest.param(range(17), marks=pytest.mark.slow)])
def test_the_next_job_undoes_or_finishes_what_a_crash_left(s3_server, folder, seen, steps):
    old, new, ends = output_of(*[b"old"] * 3), output_of(b"new", b"new"), []
    for step in steps:
        publish(folder / "out", [b"old"] * 3)
        run(sys.executable, "-c", CRASH, folder / "out", step, status=9, env=os.environ | s3_server.environment)
        left = {key: content for key, content in seen().items() if key.startswith("out/") and content is not None}
        if left.pop("out/_unfinished-commit", None) is not None:
            with pytest.raises(P.DataError, match="not whole"):
                list_files(folder / "out")
        assert "out/_SUCCESS" not in left or left in (old, new)
        check_output(Target(folder / "out", overwrite=True))
        ends.append(seen())
    assert [end for end, _ in itertools.groupby(ends)] == [old, new]


def test_the_upload_of_a_killed_task_goes_with_the_working_folder(folder, seen):
    with pytest.raises(ZeroDivisionError), publishing(Target(folder / "out")) as stage:
        folder.storage.start_upload((stage.attempts / "part-r-00000.a").path)
        raise ZeroDivisionError
    assert seen() == {}


def test_replaces_only_the_output_of_a_job(folder, seen):
    for name in ("documents/cv.docx", f"table/{TABLES['Delta']}", "letter"):
        (folder / name).write_bytes(b"mine")
    before = seen()
    for name, message in {"documents": "holds cv", "table": "Delta", "table/new": "Delta", "letter": "never"}.items():
        with pytest.raises(P.StorageError, match=message):
            publish(folder / name, [b"new"])
    assert seen() == before


def test_single_files(folder, seen):
    for content in (b"first", b"second"):
        publish(folder / "out.csv", [content], one_file=True)
        publish_file(Target(folder / "result", overwrite=True), b'{"job": "%s"}' % content)
    found = seen()
    assert found.pop(".out.csv.tera-output") and found == {"out.csv": b"second", "result": b'{"job": "second"}'}


@pytest.mark.parametrize("on_spark", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_sorts_a_table_that_arrow_wrote(request, s3_server, s3_path, runner, on_spark):
    if on_spark:
        runner = request.getfixturevalue("session")
        conf = runner.context._jsc.hadoopConfiguration()
        for key, value in s3_server.hadoop.items():
            conf.set(key.replace("s3a.", "s3a.bucket.data."), value)
    keys = {"access_key": s3_server.access_key, "secret_key": s3_server.secret_key, "region": "us-east-1"}
    arrow, path = pa.fs.S3FileSystem(endpoint_override=s3_server.endpoint, **keys), s3_path.removeprefix("s3a://")
    ids = np.random.default_rng(0).permutation(5000)
    pq.write_to_dataset(pa.table({"id": ids, "odd": ids % 2}), f"{path}/in", ["odd"], filesystem=arrow)

    for partitions in (3, 2):
        options = {"partitions": partitions, "overwrite": True, "runner": runner}
        result = P.sort_files(f"{s3_path}/in", f"s3://{path}/out", "id", **options)

    assert (result.route, result.rows) == ("blocks", 5000)
    assert pq.read_table(f"{path}/out", filesystem=arrow).to_pylist() == [{"id": n, "odd": n % 2} for n in range(5000)]
    assert not P.validate_files(f"{s3_path}/out", "id", source=f"{s3_path}/in", runner=runner).faults
    with pytest.raises(P.UsageError, match="contains the input"):
        P.sort_files(f"{s3_path}/out", f"s3://{path}/out", "id", **options)


def test_writes_a_frame(s3_server, s3_path, folder, spark, seen):
    conf = spark.sparkContext._jsc.hadoopConfiguration()
    for key, value in s3_server.hadoop.items():
        conf.set(key.replace("s3a.", "s3a.bucket.data."), value)
    P.write_sorted(spark.range(100, numPartitions=2), f"{s3_path}/out", "id:desc", partitions=2)
    found = seen()
    parts = [pq.read_table(pa.BufferReader(found[key])) for key in sorted(found) if key.startswith("out/part-")]
    assert pa.concat_tables(parts)["id"].to_pylist() == list(range(100))[::-1]
    assert all(key.startswith("out/") and content is not None for key, content in found.items())


def test_terasort_and_text_from_the_command_line(s3_server, s3_path, folder):
    def tera(*words):
        return json.loads(run("tera", *words, "--json", env=os.environ | s3_server.environment).stdout)

    tera("teragen", "2000", f"{s3_path}/in")
    assert tera("terasort", f"{s3_path}/in", f"{s3_path}/out")["runner"] == "process"
    assert tera("teravalidate", f"{s3_path}/out", "--input", f"{s3_path}/in")["rows"] == 2000
    (folder / "a.csv").write_bytes(b"id,name\n2,b\n1,a\n")
    tera("sort", f"{s3_path}/a.csv", f"{s3_path}/b.csv", "--key", "name", "--one-file")
    assert (folder / "b.csv").read_bytes() == b"id,name\n1,a\n2,b\n"


def test_keys_stay_out_of_logs_errors_and_outputs(s3_server, s3_path, folder, runner, seen, caplog):
    caplog.set_level(logging.DEBUG)
    result = P.teragen(100, f"{s3_path}/out", runner=runner)
    wrong = locate(s3_path, s3_server.hadoop | {"fs.s3a.secret.key": "wrong"})
    with pytest.raises(P.DataError, match=r"403|Signature") as refusal:
        list_files(wrong)
    shown = f"{caplog.text} {result} {folder!r} {refusal.value!r} {seen()}"
    assert s3_server.access_key not in shown and s3_server.secret_key not in shown


def test_takes_keys_from_a_credential_store(s3_server, s3_path, folder, spark, session, tmp_path):
    conf, store = spark.sparkContext._jsc.hadoopConfiguration(), f"jceks://file{tmp_path}/keys.jceks"
    shell = spark._jvm.org.apache.hadoop.security.alias.CredentialShell()
    words = ["create", "fs.s3a.bucket.data.secret.key", "-value", s3_server.secret_key, "-provider", store]
    array = spark.sparkContext._gateway.new_array(spark._jvm.String, len(words))
    array[:] = words
    assert spark._jvm.org.apache.hadoop.util.ToolRunner.run(conf, shell, array) == 0
    for key, value in (s3_server.hadoop | {"fs.s3a.secret.key": "wrong"}).items():
        conf.set(key.replace("s3a.", "s3a.bucket.data."), value)
    conf.set("fs.s3a.bucket.data.security.credential.provider.path", store)
    try:
        session.locate(f"{s3_path}/file").write_bytes(b"x")
    finally:
        conf.unset("fs.s3a.bucket.data.security.credential.provider.path")
    assert (folder / "file").read_bytes() == b"x"
