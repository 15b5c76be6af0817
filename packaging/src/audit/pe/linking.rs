//! Whether Windows will find each needed library.

use crate::Result;
use crate::audit::{Audit, Binaries, Check};
use crate::tree::{self, Globs};

/// What every Windows 10 has, of the libraries that programs commonly import.
#[rustfmt::skip]
const SYSTEM: &[&str] = &[
    "advapi32", "avrt", "bcrypt", "bcryptprimitives", "cfgmgr32", "combase", "comctl32", "comdlg32", "crypt32", "d3d11",
    "d3d12", "dbghelp", "dnsapi", "dwmapi", "dxgi", "gdi32", "imagehlp", "imm32", "iphlpapi", "kernel32", "kernelbase",
    "msvcrt", "mswsock", "ncrypt", "netapi32", "normaliz", "ntdll", "ole32", "oleaut32", "opengl32", "pdh", "powrprof",
    "psapi", "rpcrt4", "secur32", "setupapi", "shell32", "shlwapi", "ucrtbase", "user32", "userenv", "version",
    "winhttp", "wininet", "winmm", "wintrust", "wldap32", "ws2_32", "wsock32",
];

/// The name is in lower case.
fn is_system(name: &str) -> bool {
    name.strip_suffix(".dll").is_some_and(|stem| stem.starts_with("api-ms-win-") || SYSTEM.contains(&stem))
}

pub fn check(audit: &mut Audit, binaries: &Binaries, left_out: &[String]) -> Result<()> {
    let left_out = Globs::new(&left_out.iter().map(|glob| glob.to_lowercase()).collect::<Vec<_>>())?;
    let required = binaries.required();
    let beside_a_program =
        |folder: &str| binaries.files.iter().any(|(path, binary)| binary.is_program && tree::folder(path) == folder);
    for (path, binary) in &binaries.files {
        let mut notes = audit.about(path);
        for name in binary.needed.iter().filter(|name| !is_system(&name.to_lowercase())) {
            let found: Vec<_> = binaries.named(name).collect();
            let is_in_reach = |other: &&String| {
                tree::folder(other) == tree::folder(path) || !binary.is_program && beside_a_program(tree::folder(other))
            };
            if binary.is_ours() {
                notes.error(Check::Needed, format!("needs {name}, but a variant may need only what Windows 10 has"));
            } else if left_out.matches(&name.to_lowercase()) || found.iter().any(is_in_reach) {
            } else if let Some(elsewhere) = found.first() {
                let fault = format!("needs {name}, but Windows does not look for it at {elsewhere}");
                if binary.is_program {
                    notes.error(Check::RunPath, fault);
                } else {
                    notes.warning(Check::RunPath, format!("{fault}, so that must be loaded first"));
                }
            } else {
                notes.missing(name, required.contains(path));
            }
        }
    }
    Ok(())
}
