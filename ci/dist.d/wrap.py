"""wrap.py PROGRAM VERSION TAG ARCHIVE: writes the program as a .tgz, and as a wheel beside that.

Both depend on nothing but their contents.
"""

import base64
import gzip
import hashlib
import io
import stat
import sys
import tarfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
# 1980-01-01, the earliest time that a zip can store.
EPOCH = 315_532_800
METADATA = """\
Metadata-Version: 2.4
Name: ggml-fat
Version: {version}
Summary: Speeds up programs built on ggml, and builds, checks, packs and installs its CPU backends
License-Expression: MIT
License-File: LICENSE
Description-Content-Type: text/markdown

"""

# Each path's content and mode.
Files = dict[str, tuple[bytes, int]]


def write_archive(path: Path, files: Files) -> None:
    with gzip.GzipFile(path, "wb", 6, mtime=0) as packed, tarfile.open(fileobj=packed, mode="w") as archive:
        for name, (content, mode) in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode, entry.mtime = len(content), mode, EPOCH
            archive.addfile(entry, io.BytesIO(content))


def record(name: str, content: bytes) -> str:
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    return f"{name},sha256={digest},{len(content)}\n"


def write_wheel(folder: Path, program: Path, command: str, version: str, tag: str) -> None:
    # A hyphen would end the version in the wheel's name. Python reads 1.0.0rc.1 as Cargo does 1.0.0-rc.1.
    version = version.replace("-", "")
    stem, tag = f"ggml_fat-{version}", f"py3-none-{tag}"
    info = f"{stem}.dist-info"
    texts = {
        "METADATA": METADATA.format(version=version).encode() + (ROOT / "README.md").read_bytes(),
        "WHEEL": f"Wheel-Version: 1.0\nGenerator: ggml-fat\nRoot-Is-Purelib: false\nTag: {tag}\n".encode(),
        "licenses/LICENSE": (ROOT / "LICENSE").read_bytes(),
    }
    files: Files = {f"{stem}.data/scripts/{command}": (program.read_bytes(), 0o755)}
    files |= {f"{info}/{name}": (content, 0o644) for name, content in texts.items()}
    listing = "".join(record(name, content) for name, (content, _) in files.items()) + f"{info}/RECORD,,\n"
    files[f"{info}/RECORD"] = (listing.encode(), 0o644)
    with zipfile.ZipFile(folder / f"{stem}-{tag}.whl", "w") as wheel:
        for name, (content, mode) in files.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system, entry.external_attr = 3, (stat.S_IFREG | mode) << 16
            wheel.writestr(entry, content, zipfile.ZIP_DEFLATED)


def main(program: Path, version: str, tag: str, archive: Path) -> None:
    name = "ggml-fat.exe" if program.suffix == ".exe" else "ggml-fat"
    licence = (ROOT / "LICENSE").read_bytes()
    write_archive(archive, {name: (program.read_bytes(), 0o755), "LICENSE": (licence, 0o644)})
    write_wheel(archive.parent, program, name, version, tag)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3], Path(sys.argv[4]))
