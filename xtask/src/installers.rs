//! Wrapping the `ggml-fat` that carries its libraries, once for each way of installing it.

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use ggml_fat_builder::Target;
use ggml_fat_support::files::{self, Scratch};
use ggml_fat_support::{GLIBC_FLOOR, Run, VERSION, root, tools};
use std::env::{self, consts};
use std::io;
use std::path::{Path, PathBuf};
use xshell::{Shell, cmd};

/// Takes the program that `pack` put in `packed`. Writes to `out` the wheel, the archive for `cargo binstall`, the SDK
/// and, on x86-64 Linux, `install.sh`. The same program always gives the same files.
pub fn make(sh: &Shell, packed: &Path, has_floor: bool, out: &Path) -> Result<()> {
    let Target { triple, platform, system, .. } = Target::HOST;
    let program = packed.join(system.program(&format!("ggml-fat-{VERSION}-{platform}")));
    let (scratch, archive) = (Scratch::new()?, out.join(format!("ggml-fat-{VERSION}-{triple}.tgz")));
    fs_err::create_dir_all(out)?;

    let (plain, sdk) = (scratch.join("plain"), format!("ggml-fat-{VERSION}-{triple}-sdk"));
    files::copy(&program, plain.join(system.program("ggml-fat")))?;
    files::copy(root().join("LICENSE"), plain.join("LICENSE"))?;
    write_tar_gz(&plain, &archive)?;

    let prefix = scratch.join("sdk").join(&sdk);
    let make_sdk = cmd!(sh, "{program} build --sdk --out {prefix}").env_remove("GGML_FAT_PREBUILT");
    make_sdk.env("XDG_CACHE_HOME", scratch.join("cache")).passes()?;
    files::copy(root().join("LICENSE"), prefix.join("LICENSE"))?;
    write_tar_gz(&scratch.join("sdk"), &out.join(format!("{sdk}.tar.gz")))?;

    if *platform == "linux-x86_64" {
        fs_err::write(out.join("install.sh"), install_script(&archive)?)?;
    }
    wheel(sh, &program, has_floor, &scratch.join("wheel"), out)
}

fn write_tar_gz(folder: &Path, archive: &Path) -> Result<()> {
    let mut tar = tar::Builder::new(GzEncoder::new(fs_err::File::create(archive)?, Compression::default()));
    tar.mode(tar::HeaderMode::Deterministic);
    for name in files::hashes(folder)?.keys() {
        tar.append_path_with_name(folder.join(name), name)?;
    }
    tar.into_inner()?.finish()?;
    Ok(())
}

/// The script fetches from `CI_RELEASE_URL`, or else from the release of the repository that the workflow is in.
fn install_script(archive: &Path) -> Result<String> {
    let of_workflow = || {
        let (server, repository) = (env::var("GITHUB_SERVER_URL").ok()?, env::var("GITHUB_REPOSITORY").ok()?);
        Some(format!("{server}/{repository}/releases/download/v{VERSION}"))
    };
    let url = env::var("CI_RELEASE_URL").ok().or_else(of_workflow).unwrap_or_default();
    Ok(fs_err::read_to_string(root().join("ci/installers/install.sh"))?
        .replace("@URL@", &url.replace('\'', "%27"))
        .replace("@ARCHIVE@", &files::name(archive))
        .replace("@SHA256@", &files::sha256(archive)?))
}

/// maturin packs only what Cargo has built, and the wheel must hold the very program that the lanes execute. So it is
/// given an empty crate of the same name, whose finished program has been overwritten with ours.
fn wheel(sh: &Shell, program: &Path, has_floor: bool, project: &Path, out: &Path) -> Result<()> {
    let scripts = tools::python("maturin", &["maturin==1.16.0"])?.join(if cfg!(windows) { "Scripts" } else { "bin" });
    for file in ["LICENSE", "README.md", "ci/installers/pyproject.toml"].map(|name| root().join(name)) {
        files::copy(&file, project.join(files::name(&file)))?;
    }
    let _project = sh.push_dir(project);
    let _target = sh.push_env("CARGO_TARGET_DIR", project.join("target"));
    let _build = sh.push_env("CARGO_BUILD_BUILD_DIR", project.join("target"));
    sh.write_file("Cargo.toml", format!("workspace = {{}}\npackage = {{ name = 'ggml-fat', version = '{VERSION}' }}"))?;
    sh.write_file("src/main.rs", "fn main() {}")?;
    cmd!(sh, "{scripts}/maturin build --auditwheel skip --compatibility off --out empty").passes()?;
    let is_program = |file: &PathBuf| file.extension().unwrap_or_default() == consts::EXE_EXTENSION;
    let compiled = files::list(project.join("target/debug/deps"))?.into_iter().find(is_program);
    let ours = fs_err::read(program)?;
    fs_err::write(compiled.context("Cargo made no program")?, &ours)?;

    // maturin checks that the program needs nothing that the platform's tag does not promise.
    let tag = if has_floor { format!("manylinux_{}", GLIBC_FLOOR.replace('.', "_")) } else { "off".into() };
    cmd!(sh, "{scripts}/maturin build --auditwheel check --compatibility {tag} --out full").passes()?;
    let made = files::find(project.join("full"), "", ".whl")?;
    ensure!(program_in(&made)? == ours, "maturin packed another program than {}", program.display());
    files::copy(&made, out.join(files::name(&made)))
}

fn program_in(wheel: &Path) -> Result<Vec<u8>> {
    let (mut zip, mut bytes) = (zip::ZipArchive::new(fs_err::File::open(wheel)?)?, Vec::new());
    let index = zip.file_names().position(|name| name.is_ok_and(|it| it.contains("/scripts/ggml-fat")));
    io::copy(&mut zip.by_index(index.context("the wheel has no program")?)?, &mut bytes)?;
    Ok(bytes)
}
