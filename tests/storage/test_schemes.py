import pytest
from hypothesis import given
from hypothesis import strategies as st

from partitioners.errors import UsageError
from partitioners.storage.remote import Login
from partitioners.storage.schemes import locate, token_issuer

HADOOP = {
    "fs.defaultFS": "hdfs://pair",
    "dfs.ha.namenodes.pair": "a, b",
    "dfs.namenode.http-address.pair.a": "one.invalid:9870",
    "dfs.namenode.http-address.pair.b": "two.invalid:9870",
    "fs.viewfs.mounttable.all.link./data": "hdfs://pair/mounted",
    "fs.viewfs.mounttable.all.link./old/logs": "hdfs://other.invalid:9000/",
    "fs.viewfs.mounttable.rest.linkFallback": "hdfs://pair/rest",
}


def as_etl(_):
    return Login("etl", "secret-token")


@pytest.mark.parametrize(
    ("text", "uri"),
    [
        ("/a/b/", "hdfs://pair/a/b"),
        ("//a//./c/../b", "hdfs://pair/a/b"),
        ("in", "hdfs://pair/user/etl/in"),
        ("hdfs:///a b?#%20", "hdfs://pair/a b?#%20"),
        ("HDFS:/a", "hdfs://pair/a"),
        ("hdfs://pair", "hdfs://pair/"),
        ("hdfs://other.invalid/a", "hdfs://other.invalid:8020/a"),
        ("webhdfs://pair/a", "webhdfs://pair/a"),
        ("swebhdfs://other.invalid/a", "swebhdfs://other.invalid:9871/a"),
        ("viewfs://all/data/a", "hdfs://pair/mounted/a"),
        ("viewfs://all/old/logs/a", "hdfs://other.invalid:9000/a"),
        ("viewfs://rest/a", "hdfs://pair/rest/a"),
        ("file:/tmp/a", "file:///tmp/a"),
        ("file:///tmp/a", "file:///tmp/a"),
    ],
)
def test_reads_a_path_as_hadoop_does(text, uri):
    assert locate(text, HADOOP, as_etl).uri == uri


def test_a_bare_path_is_local_without_a_cluster(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert locate("at 10:30", {}).uri == f"file://{tmp_path}/at 10:30"


@pytest.mark.parametrize(
    ("text", "hadoop", "message"),
    [
        ("", {}, "empty"),
        ("gs://bucket/a", HADOOP, "not gs"),
        ("s3a://key:se/cret@bucket/a", {}, "with no keys"),
        ("s3a://bucket/a", {"fs.s3a.bucket.bucket.encryption.algorithm": "CSE-KMS"}, "fs.s3a.encryption.algorithm"),
        ("s3://bucket/a", {"fs.s3a.aws.credentials.provider": "com.example.Vault"}, "credentials.provider"),
        ("/a", {"fs.defaultFS": "abfs://container"}, "not abfs"),
        ("hdfs:///a", {}, "HADOOP_CONF_DIR"),
        ("file://tmp/a", {}, "file:///tmp/a"),
        ("/at 10:30", HADOOP, "colon"),
        ("swebhdfs://pair/a", HADOOP, "dfs.namenode.https-address.pair.a"),
        ("viewfs://all/database", HADOOP, "No plain mount"),
        ("viewfs://all/old", HADOOP, "spans mount points"),
        ("/a", HADOOP | {"dfs.replication": "0"}, "dfs.replication"),
        ("/a", HADOOP | {"dfs.blocksize": "1000"}, "multiple of 512"),
    ],
)
def test_refuses_with_the_cause(text, hadoop, message):
    with pytest.raises(UsageError, match=message):
        locate(text, hadoop)


@given(st.lists(st.sampled_from(["hdfs:", "viewfs:", "webhdfs:", "/", "//", "all", "data", "..", ":", "[", "1", "\n"])))
def test_any_text_gives_an_absolute_path_or_our_error(parts):
    try:
        assert locate("".join(parts), HADOOP).path.startswith("/")
    except UsageError as error:
        assert str(error).endswith(".")


@pytest.mark.parametrize("text", ["hdfs://pair/a", "webhdfs://pair/a"])
def test_shows_no_token(text):
    location = locate(text, HADOOP, as_etl)
    assert "secret" not in f"{location} {location!r} {vars(location.storage)}"


@pytest.mark.parametrize(
    ("hadoop", "detour"),
    [
        ({}, "http://one.invalid:9870"),
        ({"dfs.encrypt.data.transfer": "true"}, None),
        ({"dfs.data.transfer.protection": "integrity,privacy"}, None),
        ({"hadoop.security.key.provider.path": "kms://https@kms.invalid/kms"}, None),
        ({"dfs.encrypt.data.transfer": "true", "dfs.http.policy": "HTTPS_ONLY"}, "https://one.invalid:9871"),
    ],
)
def test_a_failed_write_never_goes_on_with_less_protection(hadoop, detour):
    storage = locate("/a", {"fs.defaultFS": "hdfs://one.invalid"} | hadoop).storage
    assert (storage.detour and storage.detour.urls[0]) == detour


@pytest.mark.parametrize(
    ("uri", "issuer"),
    [
        ("webhdfs://one.invalid:9870", "hdfs://one.invalid:8020"),
        ("webhdfs://one.invalid:14000", "webhdfs://one.invalid:14000"),
        ("webhdfs://two.invalid:9870", "webhdfs://two.invalid:9870"),
        ("hdfs://one.invalid:9000", "hdfs://one.invalid:9000"),
    ],
)
def test_a_token_goes_only_to_the_server_that_issued_it(uri, issuer):
    hadoop = {"fs.defaultFS": "hdfs://one.invalid:8020", "dfs.namenode.http-address": "0.0.0.0:9870"}
    assert token_issuer(uri, hadoop) == issuer
