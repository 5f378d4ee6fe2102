"""Folders as other tools leave them."""

SPARK_PART = "part-00000-0b5c7c0e-5c0f-4c56-9d0b-3f1f0e6f7a11-c000.snappy.parquet"
# For each kind of table, a file that gives it away.
TABLES = {
    "Delta": "_delta_log/00000000000000000000.json",
    "Iceberg": "metadata/00001-0b5c7c0e-5c0f-4c56-9d0b-3f1f0e6f7a11.metadata.json",
    "Hudi": ".hoodie/hoodie.properties",
    "stream": "_spark_metadata/0",
}
ACID_FILE = "day=1/delta_0000001_0000001_0000/bucket_00000"


def make(folder, *names):
    """Files that hold their own names."""
    folder.mkdir(parents=True, exist_ok=True)
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    return folder


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
