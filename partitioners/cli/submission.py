"""The options that `tera` hands to Spark."""

import argparse
import os
import re
from importlib.util import find_spec
from pathlib import Path

from partitioners.errors import UsageError

_PASSED_ON = {
    "--num-executors": "N",
    "--executor-cores": "N",
    "--executor-memory": "SIZE",
    "--driver-memory": "SIZE",
    "--queue": "NAME",
    "--principal": "NAME",
    "--keytab": "FILE",
    "--jars": "JAR,...",
    "--packages": "GROUP:ARTIFACT:VERSION,...",
}
SPARK_OPTIONS = ["master", "deploy_mode", "environment", "conf", "properties_file"]
SPARK_OPTIONS += [option[2:].replace("-", "_") for option in _PASSED_ON]
PACKED_FOLDER = "environment"
PACKED_PYTHON = f"./{PACKED_FOLDER}/bin/python"


def add_spark_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("Spark's options, as spark-submit takes them")
    group.add_argument(
        "--master", metavar="URL", help="such as yarn or local[4] (default: this machine, with Spark only if needed)"
    )
    group.add_argument("--deploy-mode", choices=["client", "cluster"])
    group.add_argument("--environment", metavar="ARCHIVE", help="from scripts/pack, for nodes that lack this package")
    for option, metavar in _PASSED_ON.items():
        group.add_argument(option, metavar=metavar)
    group.add_argument("--conf", action="append", default=[], metavar="KEY=VALUE")
    group.add_argument("--properties-file", metavar="FILE", help="default: ours for that master and mode")


def submit_options(args: argparse.Namespace, conf_folder: Path) -> list[str]:
    """Everything that spark-submit takes before the program."""
    master, mode = args.master or "local[*]", args.deploy_mode or "client"
    is_yarn = master == "yarn"
    if not is_yarn and (args.deploy_mode == "cluster" or args.environment):
        raise UsageError("--deploy-mode cluster and --environment are for YARN. Add --master yarn.")
    if is_yarn and not os.environ.keys() & {"HADOOP_CONF_DIR", "YARN_CONF_DIR", "SPARK_HOME"}:
        raise UsageError("--master yarn needs HADOOP_CONF_DIR. Set it to the folder of the cluster's yarn-site.xml.")
    if wrong := [setting for setting in args.conf if "=" not in setting]:
        raise UsageError(f"--conf {wrong[0]} has no value. Write --conf KEY=VALUE.")
    words = ["--master", master, "--deploy-mode", mode]
    settings = {}
    if args.properties_file:
        words += ["--properties-file", args.properties_file]
    elif is_yarn or master.startswith("local"):
        settings = beside_site_defaults(conf_folder / f"{f'yarn-{mode}' if is_yarn else 'local'}.properties")
    settings |= dict(setting.split("=", 1) for setting in args.conf)
    if args.environment:
        archives = [settings.get("spark.yarn.dist.archives"), f"{args.environment}#{PACKED_FOLDER}"]
        settings["spark.yarn.dist.archives"] = ",".join(filter(None, archives))
        settings["spark.pyspark.python"] = settings["spark.pyspark.driver.python"] = PACKED_PYTHON
    for option in _PASSED_ON:
        if value := getattr(args, option[2:].replace("-", "_")):
            words += [option, value]
    return words + [word for key, value in settings.items() for word in ("--conf", f"{key}={value}")]


def beside_site_defaults(ours: Path) -> dict[str, str]:
    """Our settings that the site has not made. As a properties file they would switch off all of the site's."""
    # Spark joins default and extra options, and a JVM that is given two collectors does not start.
    taken = {key.replace(".defaultJava", ".extraJava") for key in site_defaults()}
    return {key: value for key, value in _properties(ours).items() if key not in taken}


def site_defaults() -> dict[str, str]:
    file = _site_folder() / "spark-defaults.conf"
    return _properties(file) if file.is_file() else {}


def bare_paths_are_local() -> bool:
    """False wherever Hadoop may have been given another default file system, which only the JVM can tell."""
    return not (
        any(map(os.environ.get, ("HADOOP_CONF_DIR", "YARN_CONF_DIR", "SPARK_DIST_CLASSPATH")))
        or any((_site_folder() / name).exists() for name in ("core-site.xml", "spark-env.sh"))
        or any(re.search(r"fs\.default|ClassPath", key) for key in site_defaults())
    )


def _site_folder() -> Path:
    """Where spark-submit looks. With no `SPARK_HOME`, that is in PySpark's own folder."""
    pyspark = find_spec("pyspark")
    home = os.environ.get("SPARK_HOME") or os.path.dirname((pyspark and pyspark.origin) or os.devnull)
    return Path(os.environ.get("SPARK_CONF_DIR") or os.path.join(home, "conf"))


def _properties(file: Path) -> dict[str, str]:
    return dict(re.findall(r"^[ \t]*(spark\.[^\s=:]+)[ \t=:]*(.*?)\s*?$", file.read_text("latin-1"), re.MULTILINE))
