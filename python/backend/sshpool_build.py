"""Builds the wheels of sshpool: pip calls it as a PEP 517 backend, and make dist as a program.

It needs only the standard library, so that installing from a checkout works on a machine that reaches no package index.
"""

import argparse
import base64
import hashlib
import re
import subprocess
import zipfile
from collections.abc import Mapping
from pathlib import Path

PYTHON = Path(__file__).resolve().parent.parent

METADATA = """\
Metadata-Version: 2.4
Name: sshpool
Version: {version}
Summary: An elastic node pool of the machines that ssh can reach, for scripts, Dask, Parsl and submitit
License-Expression: Apache-2.0
License-File: LICENSE
Requires-Python: >=3.10
Provides-Extra: dask
Requires-Dist: distributed; extra == "dask"
Provides-Extra: parsl
Requires-Dist: parsl; extra == "parsl"
Provides-Extra: submitit
Requires-Dist: submitit; extra == "submitit"
"""

ENTRY_POINTS = """\
[submitit]
executor = sshpool.submitit:PoolExecutor
job_environment = sshpool.submitit:PoolJobEnvironment
"""

# The command is static, so it suits any C library. The versions of macOS are the oldest that Go runs on.
PLATFORMS = {
    "linux_amd64": "manylinux2014_x86_64.musllinux_1_1_x86_64",
    "linux_arm64": "manylinux2014_aarch64.musllinux_1_1_aarch64",
    "darwin_amd64": "macosx_12_0_x86_64",
    "darwin_arm64": "macosx_12_0_arm64",
}


def python_version(described: str) -> str:
    """Turn v1.2.3-rc1-4-gabc123, as git describes a commit, into 1.2.3rc1+4.gabc123."""
    match = re.fullmatch(r"v?(\d+(?:\.\d+)+)(?:-((?:a|b|rc)\d+))?(?:[-+](.+))?", described)
    release, candidate, rest = match.groups("") if match else ("0.0.0", "", described and "g" + described)
    return release + candidate + ("+" + re.sub(r"[^a-z0-9]+", ".", rest.lower()) if rest else "")


def _checkout_version() -> str:
    describe = "git describe --match 'v[0-9]*' --tags --always"
    return python_version(
        subprocess.run(describe, shell=True, cwd=PYTHON, capture_output=True, text=True, check=False).stdout.strip()
    )


def _package() -> dict[str, bytes]:
    files = sorted([*PYTHON.glob("sshpool/*.py"), PYTHON / "sshpool/py.typed"])
    return {f"sshpool/{file.name}": file.read_bytes() for file in files}


def _write_wheel(folder: str, version: str, platform: str, files: Mapping[str, bytes]) -> str:
    info = f"sshpool-{version}.dist-info"
    tags = "".join(f"Tag: py3-none-{each}\n" for each in platform.split("."))
    pure = str(platform == "any").lower()
    files = {
        **files,
        f"{info}/METADATA": METADATA.format(version=version).encode(),
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nGenerator: sshpool_build\nRoot-Is-Purelib: {pure}\n{tags}".encode(),
        f"{info}/entry_points.txt": ENTRY_POINTS.encode(),
        f"{info}/licenses/LICENSE": (PYTHON.parent / "LICENSE").read_bytes(),
    }
    record = ""
    for path, data in files.items():
        record += f"{path},sha256={base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip('=')},{len(data)}\n"
    name = f"sshpool-{version}-py3-none-{platform}.whl"
    with zipfile.ZipFile(Path(folder, name), "w") as wheel:
        for path, data in {**files, f"{info}/RECORD": f"{record}{info}/RECORD,,\n".encode()}.items():
            entry = zipfile.ZipInfo(path)
            entry.external_attr = (0o100755 if "/scripts/" in path else 0o100644) << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return name


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    """This wheel has no command, and uses the one on the PATH."""
    return _write_wheel(wheel_directory, _checkout_version(), "any", _package())


def build_editable(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    return _write_wheel(wheel_directory, _checkout_version(), "any", {"sshpool.pth": f"{PYTHON}\n".encode()})


def main() -> None:
    parser = argparse.ArgumentParser(description="Build the wheel that holds one platform's pool command.")
    parser.add_argument("program", type=Path)
    parser.add_argument("platform", choices=PLATFORMS)
    parser.add_argument("version", type=python_version)
    parser.add_argument("folder")
    args = parser.parse_args()
    command = {f"sshpool-{args.version}.data/scripts/pool": args.program.read_bytes()}
    _write_wheel(args.folder, args.version, PLATFORMS[args.platform], {**_package(), **command})


if __name__ == "__main__":
    main()
