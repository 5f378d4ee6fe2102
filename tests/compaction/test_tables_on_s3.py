"""Delta and Iceberg tables on a real S3 server."""

import uuid

import pytest

import partitioners as P
from partitioners.errors import UsageError
from partitioners.spark.runner import SparkRunner
from scripts.devcluster.lake import RELEASE
from scripts.devcluster.s3 import BUCKET
from tests.compaction.lake_tables import MERGE_ON_READ, both
from tests.support import run

pytestmark = [pytest.mark.tables, pytest.mark.s3, pytest.mark.slow]


@pytest.fixture
def catalogs():
    """The settings of those that a test has added."""
    return {}


@pytest.fixture
def remote_table(new_table, lake, catalogs):
    def make(kind, path, **of_catalog):
        catalog = f"remote_{uuid.uuid4().hex[:8]}"
        own = {"type": "hadoop", "warehouse": path, "cache-enabled": "false"} | of_catalog
        catalogs[f"spark.sql.catalog.{catalog}"] = "org.apache.iceberg.spark.SparkCatalog"
        catalogs.update({f"spark.sql.catalog.{catalog}.{name}": value for name, value in own.items()})
        for setting in catalogs.items():
            lake.conf.set(*setting)
        rest = "PARTITIONED BY (day)" + f" LOCATION '{path}'" * (kind == "delta")
        return new_table(kind, rest=rest, catalog=catalog, **MERGE_ON_READ[kind]).append(0, 1000)

    return make


def left_over(s3_server, path):
    """Working files and open uploads."""
    _, _, bucket, prefix = path.split("/", 3)
    client, where = s3_server.client(), {"Bucket": bucket, "Prefix": prefix}
    keys = [each["Key"] for each in client.list_objects_v2(**where)["Contents"] if ".tera/" in each["Key"]]
    return keys + [each["Key"] for each in client.list_multipart_uploads(**where).get("Uploads", ())]


def compact_by_both_readers(table):
    for route in ("blocks", "arrow"):
        before, result = table.rows(), table.compact("k")
        assert (result.route, result.files_after, table.rows()) == (route, 2, before)
        assert table.compact("k").rewritten_files == 0
        table.sql("DELETE FROM {t} WHERE x < 2")


@both
@pytest.mark.parametrize("scheme", ["s3a", "s3"])
def test_a_table_keeps_its_rows_and_nothing_is_left_over(remote_table, s3_server, s3_path, kind, scheme):
    table = remote_table(kind, s3_path.replace("s3a", scheme, 1))
    compact_by_both_readers(table)
    assert left_over(s3_server, s3_path) == []


@pytest.mark.parametrize("client", ["aws.s3.S3FileIO", "io.ResolvingFileIO", "hadoop.HadoopFileIO"])
def test_iceberg_is_reached_with_the_keys_of_its_catalog(remote_table, lake, s3_server, s3_path, client):
    s3_server.client().create_bucket(Bucket=(bucket := f"own-{uuid.uuid4().hex[:8]}"))
    wrong = f"fs.s3a.bucket.{bucket}.secret.key"
    lake._jsc.hadoopConfiguration().set(wrong, "not the catalog's")
    own = {
        "io-impl": f"org.apache.iceberg.{client}",
        "s3.endpoint": s3_server.endpoint,
        "s3.access-key-id": s3_server.access_key,
        "s3.secret-access-key": s3_server.secret_key,
        "s3.path-style-access": "true",
        "client.region": "us-east-1",
        "http-client.type": "urlconnection",
    }
    if "Hadoop" in client:
        own = {f"hadoop.{wrong}": s3_server.secret_key}
    else:  # a catalog that needs no Hadoop client
        own |= {"type": "jdbc", "uri": f"jdbc:derby:memory:{bucket};create=true"}
    compact_by_both_readers(remote_table("iceberg", f"s3://{bucket}/lake", **own))
    assert left_over(s3_server, f"s3://{bucket}/lake") == []


@both
def test_the_next_run_clears_what_a_killed_one_left_and_no_key_shows(
    remote_table, lake_conf, catalogs, s3_server, s3_path, kind, tmp_path
):
    table = remote_table(kind, s3_path)
    words, before = table.command(lake_conf | catalogs, "--key=k", "--verbose", "--json"), table.rows()
    table.kill_compaction("half copied")
    assert table.rows() == before and any("-by-" in key for key in left_over(s3_server, s3_path))
    done = run("tera", *words, "--report", report := tmp_path / "report.html")
    assert table.rows() == before and len(table.files()) == 2 and left_over(s3_server, s3_path) == []
    shown = done.stdout + done.stderr + report.read_text()
    assert s3_server.secret_key not in shown and s3_server.access_key not in shown


@pytest.mark.skipif(RELEASE != "4.1", reason="later Sparks have a Delta that guards its commits")
def test_a_delta_that_could_overwrite_a_commit_is_refused(remote_table, lake, s3_path):
    remote_table("delta", s3_path)
    runner = SparkRunner(lake)
    runner.conf = {name: value for name, value in runner.conf.items() if "logStore" not in name}
    with pytest.raises(UsageError, match="could overwrite another writer's commit"):
        P.compact(s3_path, "k", runner=runner)


def test_a_plain_folder_is_refused(lake, s3_server, s3_path):
    s3_server.client().put_object(Bucket=BUCKET, Key=f"{s3_path.split('/')[3]}/a.parquet", Body=b"PAR1")
    with pytest.raises(P.StorageError, match="object store"):
        P.compact(s3_path, "id")
