"""registry.py LOCK OUT FOLDER...: makes a local Cargo registry of the lock file's packages, found in the folders."""

import hashlib
import json
import shutil
import sys
import tarfile
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

KINDS = {"dependencies": "normal", "build-dependencies": "build", "dev-dependencies": "dev"}


def dependencies(manifest: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for target, tables in [(None, manifest), *manifest.get("target", {}).items()]:
        for table, kind in KINDS.items():
            for name, stated in tables.get(table, {}).items():
                stated = {"version": stated} if isinstance(stated, str) else stated
                yield {
                    "name": name,
                    "package": stated.get("package"),
                    "req": stated.get("version", "*"),
                    "features": stated.get("features", []),
                    "optional": stated.get("optional", False),
                    "default_features": stated.get("default-features", stated.get("default_features", True)),
                    "target": target,
                    "kind": kind,
                }


def entry(crate: Path) -> dict[str, Any]:
    with tarfile.open(crate) as archive:
        file = archive.extractfile(f"{crate.stem}/Cargo.toml")
        assert file is not None
        manifest = tomllib.load(file)
    package = manifest["package"]
    return {
        "v": 2,
        "name": package["name"],
        "vers": package["version"],
        "links": package.get("links"),
        "deps": list(dependencies(manifest)),
        "features": {},
        "features2": manifest.get("features", {}),
        "cksum": hashlib.sha256(crate.read_bytes()).hexdigest(),
    }


def index_path(name: str) -> str:
    folder = {1: "1", 2: "2", 3: f"3/{name[0]}"}.get(len(name), f"{name[:2]}/{name[2:4]}")
    return f"{folder}/{name}".lower()


def main(lock: Path, out: Path, folders: list[Path]) -> None:
    shutil.rmtree(out, ignore_errors=True)
    for package in tomllib.loads(lock.read_text())["package"]:
        candidates = (folder / f"{package['name']}-{package['version']}.crate" for folder in folders)
        if crate := next(filter(Path.exists, candidates), None):
            index = out / "index" / index_path(package["name"])
            index.parent.mkdir(parents=True, exist_ok=True)
            with index.open("a") as lines:
                print(json.dumps(entry(crate)), file=lines)
            shutil.copy(crate, out)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), [Path(folder) for folder in sys.argv[3:]])
