"""Gets Java, Maven, Kerberos and Hadoop's jars."""

from __future__ import annotations

import fcntl
import hashlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "partitioners"
_POM = Path(__file__).with_name("pom.xml")
_DEBIAN_PACKAGES = {
    "mvn": ["maven"],
    "krb5kdc": ["krb5-kdc"],
    "kdb5_util": ["krb5-kdc"],
    "kadmin.local": ["krb5-admin-server"],
    "kinit": ["krb5-user"],
}


class ClusterError(Exception):
    pass


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def program(name: str) -> str:
    """The path of a program, which is installed first where that needs no password."""
    search_path = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
    if not shutil.which(name, path=search_path) and shutil.which("apt-get"):
        say(f"Installing {name}")
        apt = [*(["sudo", "-n"] if os.geteuid() else []), "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        if shutil.which(apt[0]):
            subprocess.run([*apt, "update"], stdout=sys.stderr)
            subprocess.run([*apt, "install", "--no-install-recommends", *_DEBIAN_PACKAGES[name]], stdout=sys.stderr)
    if found := shutil.which(name, path=search_path):
        return found
    raise ClusterError(f"{name} is missing. Install it: sudo apt-get install {' '.join(_DEBIAN_PACKAGES[name])}")


def java_home() -> Path:
    """The caller's, or else the Java 25 of the checkout's environment."""
    if given := os.environ.get("JAVA_HOME"):
        return Path(given).resolve()
    if not (link := CHECKOUT / ".venv" / "java").exists():
        subprocess.run([CHECKOUT / "scripts" / "setup", ".venv", ".[report]"], check=True)
    return link.resolve()


def classpath(profile: str = "hadoop") -> list[str]:
    """The jars of one of the POM's profiles, fetched once for all checkouts and clusters."""
    folder = CACHE / f"{profile}-{hashlib.sha256(_POM.read_bytes()).hexdigest()[:12]}"
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "resources").exists():
            say(f"Fetching the {profile} jars into {folder}")
            fetch = ["dependency:copy-dependencies", "-DincludeScope=runtime", f"-DoutputDirectory={folder / 'jars'}"]
            # A Java that we fetched does not trust the machine's own certificates, which a proxy may need.
            env = {name: value for name, value in os.environ.items() if name != "JAVA_HOME" or not shutil.which("java")}
            command = [program("mvn"), "-B", "-q", "-f", _POM, "-P", profile, *fetch]
            if subprocess.run(command, stdout=sys.stderr, env=env).returncode:
                raise ClusterError("Maven could not fetch Hadoop. Its message is above.")
            # The daemons do not start without folders for their web pages, which the jars lack.
            for page in ("hdfs", "datanode", "static"):
                (folder / "resources" / "webapps" / page).mkdir(parents=True)
    return [str(folder / "resources"), str(folder / "jars" / "*")]
