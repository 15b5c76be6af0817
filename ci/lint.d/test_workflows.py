"""What actionlint does not know of the workflows and actions."""

import hashlib
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
GITHUB = ROOT / ".github"
# The first major version of each action that does not need Node 20. Composite actions need none.
OLDEST = {
    "actions/attest-build-provenance": 3,
    "actions/cache": 5,
    "actions/checkout": 5,
    "actions/download-artifact": 7,
    "actions/setup-node": 5,
    "actions/upload-artifact": 6,
    "dtolnay/rust-toolchain": 0,
    "mamba-org/setup-micromamba": 3,
    "pypa/gh-action-pypi-publish": 0,
}


def load(path):
    return yaml.safe_load((GITHUB / path).read_text())


def step_lists():
    for path in GITHUB.rglob("*.yml"):
        document = load(path)
        for job in document.get("jobs", {"": document.get("runs")}).values():
            yield path.name, job.get("steps", [])


def pack_arguments(**inputs):
    """Runs the pack action's script on a packer that only records its arguments."""
    action = load("actions/pack/action.yml")
    values = {name: declared.get("default", "") for name, declared in action["inputs"].items()} | inputs
    step = action["runs"]["steps"][-1]
    named = {name: re.search(r"inputs\.([\w-]+)", text) for name, text in step["env"].items()}
    variables = {name: values[found[1]] for name, found in named.items() if found}
    with tempfile.TemporaryDirectory() as folder:
        top = Path(folder)
        (top / "a/b/c").mkdir(parents=True)
        (top / "ci").mkdir()
        (top / "ci/pack-app").write_text('#!/bin/sh\nprintf "%s\\n" "$@" >arguments\n')
        (top / "ci/pack-app").chmod(0o755)
        variables |= {"GITHUB_ACTION_PATH": str(top / "a/b/c"), "GITHUB_OUTPUT": "output", "PATH": os.environ["PATH"]}
        subprocess.run(["bash", "-euc", step["run"]], cwd=top, env=variables, check=True)
        return (top / "arguments").read_text().splitlines()


class Workflows(unittest.TestCase):
    def test_no_action_needs_node_20(self):
        for name, steps in step_lists():
            for action, _, version in (step["uses"].partition("@") for step in steps if "@" in step.get("uses", "")):
                self.assertGreaterEqual(int(re.search(r"\d+", version)[0]), OLDEST[action], f"{action} in {name}")

    def test_zstd_is_there_before_a_cache_is_restored(self):
        for name, steps in step_lists():
            for at, step in enumerate(steps):
                if step.get("uses", "").startswith("actions/cache"):
                    self.assertTrue(any("zstd" in earlier.get("run", "") for earlier in steps[:at]), name)

    def test_a_private_repository_releases_with_no_attestation(self):
        steps = load("workflows/release.yml")["jobs"]["publish"]["steps"]
        (attest,) = (step for step in steps if "attest" in step.get("uses", ""))
        self.assertIn("repository.private", attest["continue-on-error"])

    def test_the_inputs_reach_the_packer_as_they_are(self):
        self.assertEqual(pack_arguments(), ["--out=dist"])
        arguments = pack_arguments(**{"from": "a b.zip", "system-libraries": "x*\ny, z\n", "accept-missing": "$(A)"})
        self.assertEqual(arguments, ["--out=dist", "--from=a b.zip", "--accept-missing=$(A)", "--system-library=x*,y,z"])

    def test_a_downloaded_packer_must_have_the_releases_hash_and_gets_the_key(self):
        with tempfile.TemporaryDirectory() as folder:
            version = re.search(r'^version = "(.*)"', (ROOT / "Cargo.toml").read_text(), re.MULTILINE)[1]
            program = Path(folder, f"ggml-fat-{version}-linux-{os.uname().machine}")
            program.write_text('#!/bin/sh\necho "$1 $2 $3 $(cat "$4")"\n')
            Path(folder, "SHA256SUMS").write_text(f"{hashlib.sha256(program.read_bytes()).hexdigest()}  {program.name}\n")

            def pack(**variables):
                variables |= os.environ | {"GGML_FAT_DOWNLOAD_URL": f"file://{folder}", "GGML_FAT_SIGN_KEY": "secret"}
                command = [ROOT / "ci/pack-app", "--json"]
                return subprocess.run(command, env=variables, capture_output=True, text=True, check=False)

            self.assertEqual(pack().stdout, "pack --json --sign-key secret\n")
            self.assertIn("has the SHA-256", pack(GGML_FAT_SHA256="0" * 64).stderr)
            program.write_text("#!/bin/sh\necho forged\n")
            self.assertEqual((pack().returncode, pack().stdout), (1, ""))


if __name__ == "__main__":
    unittest.main()
