"""Times a sort from S3 to S3 beside tuned Spark SQL, on a SeaweedFS server that shares this machine.

usage: python -m benchmarks.s3 [--rows N] [--jars JAR,...]
"""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import TUNED_SPARK_SQL, print_table, spark_session, tera, timed
from benchmarks.tables_data import sales
from scripts.devcluster.s3 import BUCKET, running_s3

_ROOT = f"s3a://{BUCKET}"
_KEYS = ("--key=city", "--key=amount:desc")


def sort_with_spark(jars: str | None) -> None:
    """Spark SQL has started before the clock does. Version 2 of the committer saves it one copy of the output."""
    connector = {"spark.driver.extraClassPath": jars.replace(",", ":")} if jars else {}
    connector = connector or {"spark.jars.packages": "org.apache.hadoop:hadoop-aws:3.5.0"}
    hadoop = {
        "fs.s3a.path.style.access": "true",
        "fs.s3a.endpoint": os.environ["AWS_ENDPOINT_URL"],
        "fs.s3a.endpoint.region": "us-east-1",
        "fs.s3a.aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
        "fs.s3a.fast.upload.buffer": "array",
        "mapreduce.fileoutputcommitter.algorithm.version": "2",
    }
    spark = spark_session(TUNED_SPARK_SQL | connector | {f"spark.hadoop.{key}": hadoop[key] for key in hadoop})
    spark.range(1).count()
    started = time.monotonic()
    frame = spark.read.parquet(f"{_ROOT}/sales")
    order = "city", frame["amount"].desc()
    frame.repartitionByRange(16, *order).sortWithinPartitions(*order).write.parquet(f"{_ROOT}/spark")
    print("\n" + json.dumps({"seconds": time.monotonic() - started}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=20_000_000)
    parser.add_argument("--jars", help="hadoop-aws and what it needs, which Spark otherwise fetches")
    parser.add_argument("--as-spark", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.as_spark:
        return sort_with_spark(args.jars)
    with running_s3() as server:
        os.environ.update(server.environment)
        with tempfile.TemporaryDirectory() as folder:
            sales(Path(folder, "sales"), args.rows)
            for file in Path(folder, "sales").iterdir():
                server.client().put_object(Bucket=BUCKET, Key=f"sales/{file.name}", Body=file.read_bytes())
        ours = tera("sort", f"{_ROOT}/sales", f"{_ROOT}/tera", *_KEYS)
        print(ours.result["phases"], file=sys.stderr)
        theirs = timed([sys.executable, "-m", "benchmarks.s3", *sys.argv[1:], "--as-spark"])
        checks = [tera("teravalidate", f"{_ROOT}/{name}", *_KEYS).result for name in ("tera", "spark")]
        if len({(check["rows"], check["checksum"]) for check in checks}) > 1:
            raise SystemExit(f"The outputs have different rows: {checks}")
    row = [f"{args.rows:,}", ours.job_seconds, theirs.job_seconds, theirs.job_seconds / ours.job_seconds]
    print_table(["rows", "ours, s", "Spark SQL, s", "ratio"], [row])


if __name__ == "__main__":
    main()
