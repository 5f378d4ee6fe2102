"""A Kerberos realm that lives in one folder."""

from __future__ import annotations

import secrets
import subprocess
from collections.abc import Mapping
from pathlib import Path

from .tools import program

REALM = "DEV.TEST"
USER = "tester"
_KEYTABS = {"services.keytab": ["hdfs/localhost", "yarn/localhost", "HTTP/localhost"], "user.keytab": [USER]}


def environment(folder: Path) -> dict[str, str]:
    settings = str(folder / "krb5.conf")
    return {"KRB5_CONFIG": settings, "KRB5_KDC_PROFILE": settings, "KRB5CCNAME": f"FILE:{folder / 'ticket'}"}


def create_realm(folder: Path, port: int, env: Mapping[str, str]) -> None:
    folder.mkdir(mode=0o700, exist_ok=True)
    (folder / "krb5.conf").write_text(f"""\
[libdefaults]
  default_realm = {REALM}
  dns_lookup_kdc = false
  dns_lookup_realm = false
  dns_canonicalize_hostname = false
  qualify_shortname = ""
  udp_preference_limit = 1
[kdcdefaults]
  kdc_listen = 127.0.0.1:{port}
  kdc_tcp_listen = 127.0.0.1:{port}
[realms]
  {REALM} = {{
    kdc = 127.0.0.1:{port}
    database_name = {folder}/principals
    key_stash_file = {folder}/stash
  }}
[logging]
  kdc = STDERR
""")
    if (folder / "stash").exists():
        return
    commands = [[program("kdb5_util"), "create", "-s", "-P", secrets.token_hex()]]
    for keytab, principals in _KEYTABS.items():
        commands += [[program("kadmin.local"), "addprinc", "-randkey", principal] for principal in principals]
        commands.append([program("kadmin.local"), "ktadd", "-k", str(folder / keytab), *principals])
    for command in commands:
        subprocess.run(command, env=env, check=True, stdout=subprocess.DEVNULL)


def log_in(folder: Path, principal: str, env: Mapping[str, str]) -> None:
    keytab = next(name for name, principals in _KEYTABS.items() if principal in principals)
    subprocess.run([program("kinit"), "-kt", str(folder / keytab), principal], env=env, check=True)
