//! The systems that can be built and packed for, from any of them.

use std::fmt;

/// An operating system, which decides what files are called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum System {
    /// Linux, with glibc.
    Linux,
    /// Windows 10 and later.
    Windows,
}

impl System {
    /// Every one.
    pub const ALL: [Self; 2] = [Self::Linux, Self::Windows];

    /// What a shared library's file name starts with.
    pub const fn library_prefix(self) -> &'static str {
        match self {
            Self::Linux => "lib",
            Self::Windows => "",
        }
    }

    /// What a shared library's file name ends with, unless a version follows.
    pub const fn library_suffix(self) -> &'static str {
        match self {
            Self::Linux => ".so",
            Self::Windows => ".dll",
        }
    }

    /// The file name of the shared library `name`: `ggml-base` gives `libggml-base.so` or `ggml-base.dll`.
    pub fn library(self, name: &str) -> String {
        format!("{}{name}{}", self.library_prefix(), self.library_suffix())
    }

    /// The name that [`Self::library`] makes `file` from, if there is one.
    pub fn library_name(self, file: &str) -> Option<&str> {
        file.strip_prefix(self.library_prefix())?.strip_suffix(self.library_suffix())
    }

    /// Like [`Self::library_name`], but a version may follow: `libggml-base.so.0.9` gives `ggml-base`.
    pub fn library_stem(self, file: &str) -> Option<&str> {
        let (name, version) = file.strip_prefix(self.library_prefix())?.rsplit_once(self.library_suffix())?;
        version.bytes().all(|byte| byte == b'.' || byte.is_ascii_digit()).then_some(name)
    }

    /// The file name of the program `name`.
    pub fn program(self, name: &str) -> String {
        match self {
            Self::Linux => name.into(),
            Self::Windows => format!("{name}.exe"),
        }
    }

    /// Text that is equal for two paths if the system takes them for one.
    pub fn fold(self, path: &str) -> String {
        match self {
            Self::Linux => path.into(),
            // The file system maps one character to one.
            Self::Windows => path
                .chars()
                .map(|c| c.to_uppercase().next().filter(|_| c.to_uppercase().len() == 1).unwrap_or(c))
                .collect(),
        }
    }

    /// Why no file can have this relative path, with `/` between its parts; to follow the path in a sentence.
    pub fn path_fault(self, path: &str) -> Option<&'static str> {
        let is_device = |part: &str| {
            let stem = part.split('.').next().unwrap_or(part).trim_end_matches(' ').to_ascii_uppercase();
            let port = stem.strip_prefix("COM").or(stem.strip_prefix("LPT"));
            ["CON", "PRN", "AUX", "NUL", "CONIN$", "CONOUT$"].contains(&stem.as_str())
                || port.is_some_and(|number| number.chars().count() == 1 && "0123456789¹²³".contains(number))
        };
        match self {
            Self::Linux => None,
            _ if path.contains(':') => Some("names a drive or a stream on Windows"),
            _ if path.contains(['\\', '<', '>', '"', '|', '?', '*']) => Some("holds a character that Windows forbids"),
            _ if path.split('/').any(is_device) => Some("is the name of a device on Windows"),
            _ if path.split('/').any(|part| part.ends_with(['.', ' '])) => {
                Some("has a name that ends in a dot or a space, which Windows drops")
            }
            Self::Windows => None,
        }
    }

    /// For a build script: has the linker record `file` as its shared library's name, where libraries have one, so that
    /// programs need that name and not the path that they were linked with. Its calls of its own functions stay in it.
    pub fn name_built_library(file: impl FnOnce(Self) -> String) {
        if std::env::var_os("CARGO_CFG_WINDOWS").is_none() {
            println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,{}", file(Self::Linux));
            println!("cargo::rustc-cdylib-link-arg=-Wl,-Bsymbolic");
        }
    }
}

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Arch {
    /// x86-64.
    X86_64,
    /// 64-bit Arm.
    Aarch64,
}

impl Arch {
    /// Every one.
    pub const ALL: [Self; 2] = [Self::X86_64, Self::Aarch64];
    /// The one that this code was compiled for.
    pub const HOST: Self = if cfg!(target_arch = "aarch64") { Self::Aarch64 } else { Self::X86_64 };

    /// Its number in an ELF file's header.
    pub const fn elf_machine(self) -> u16 {
        match self {
            Self::X86_64 => 62,
            Self::Aarch64 => 183,
        }
    }

    /// The file name of glibc's dynamic linker.
    pub const fn linker(self) -> &'static str {
        match self {
            Self::X86_64 => "ld-linux-x86-64.so.2",
            Self::Aarch64 => "ld-linux-aarch64.so.1",
        }
    }
}

impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::X86_64 => "x86-64",
            Self::Aarch64 => "aarch64",
        })
    }
}

/// A system, an architecture and a toolchain.
#[derive(Debug, PartialEq, Eq)]
pub struct Target {
    /// Rust's name for it.
    pub triple: &'static str,
    /// Its name in a package's file name and manifest.
    pub platform: &'static str,
    /// Its operating system.
    pub system: System,
    /// Its instruction set.
    pub arch: Arch,
    /// What the compiler needs so that its output is reproducible, and imports only what the system ships.
    pub flags: &'static [&'static str],
    /// The files that a library which is both shared and static makes, with `{}` for its name. The static one is last.
    pub linkable: &'static [&'static str],
}

impl Target {
    /// Every one.
    pub const ALL: &[Self] = &[
        Self {
            triple: "x86_64-unknown-linux-gnu",
            platform: "linux-x86_64",
            system: System::Linux,
            arch: Arch::X86_64,
            flags: &[],
            linkable: &["lib{}.so", "lib{}.a"],
        },
        Self {
            triple: "x86_64-pc-windows-gnu",
            platform: "windows-x86_64",
            system: System::Windows,
            arch: Arch::X86_64,
            flags: &["-Clink-arg=-Wl,--no-insert-timestamp"],
            linkable: &["{}.dll", "lib{}.dll.a", "lib{}.a"],
        },
        Self {
            triple: "x86_64-pc-windows-msvc",
            platform: "windows-x86_64",
            system: System::Windows,
            arch: Arch::X86_64,
            // Visual C++'s own runtime is linked in. The universal C runtime is part of Windows, and stays outside.
            flags: &[
                "-Ctarget-feature=+crt-static",
                "-Clink-arg=/NODEFAULTLIB:libucrt.lib",
                "-Clink-arg=/DEFAULTLIB:ucrt.lib",
                "-Clink-arg=/Brepro",
            ],
            linkable: &["{}.dll", "{}.dll.lib", "{}.lib"],
        },
        Self {
            triple: "aarch64-unknown-linux-gnu",
            platform: "linux-aarch64",
            system: System::Linux,
            arch: Arch::Aarch64,
            flags: &[],
            linkable: &["lib{}.so", "lib{}.a"],
        },
    ];

    /// The one that this code was compiled for.
    pub const HOST: &Self = &Self::ALL[match (cfg!(windows), cfg!(target_env = "msvc")) {
        (false, _) if cfg!(target_arch = "aarch64") => 3,
        (false, _) => 0,
        (true, false) => 1,
        (true, true) => 2,
    }];

    /// The one that Rust calls `triple`.
    pub fn named(triple: &str) -> Option<&'static Self> {
        Self::ALL.iter().find(|target| target.triple.eq_ignore_ascii_case(triple.trim()))
    }

    /// Whether this machine runs its programs with no emulator.
    pub fn is_native(&self) -> bool {
        self.platform == Self::HOST.platform
    }

    /// The variable from which Cargo takes the command that runs its programs here.
    pub fn runner_variable(&self) -> String {
        self.variable("RUNNER")
    }

    /// The variable from which Cargo takes one of its settings, such as `LINKER`.
    pub fn variable(&self, setting: &str) -> String {
        format!("CARGO_TARGET_{}_{setting}", self.triple.to_ascii_uppercase().replace('-', "_"))
    }

    /// The file name of the static library `name`.
    pub fn static_library(&self, name: &str) -> String {
        self.linkable[self.linkable.len() - 1].replace("{}", name)
    }

    /// The C compiler that usually links for it here; none for Visual C++, which has no GNU tools.
    pub fn c_compiler(&self) -> Option<&'static str> {
        match (self.system, self.arch) {
            _ if self.triple.ends_with("msvc") => None,
            (System::Windows, _) => Some("x86_64-w64-mingw32-gcc"),
            _ if self.is_native() => Some("cc"),
            (_, Arch::X86_64) => Some("x86_64-linux-gnu-gcc"),
            (_, Arch::Aarch64) => Some("aarch64-linux-gnu-gcc"),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.triple)
    }
}

#[cfg(test)]
mod tests {
    use super::System::{Linux, Windows};

    #[test]
    fn windows_has_paths_that_no_file_can() {
        for path in
            ["C:/a", "c:a", "a.dll:hidden", "a\\..\\b", "a?", "nul", "a/Con.txt", "aux .c/b", "COM¹", "a./b", "a "]
        {
            assert!(Windows.path_fault(path).is_some() && Linux.path_fault(path).is_none(), "{path}");
        }
        for path in ["", "console", "a/null.txt", "COM10", "com", ".git/a b", "модель/模型.dll"] {
            assert_eq!(Windows.path_fault(path), None, "{path}");
        }
        assert_eq!(Windows.fold("Я/a.DLL"), Windows.fold("я/A.dll"));
        assert_ne!(Windows.fold("ß"), Windows.fold("ss"));
        assert_ne!(Linux.fold("a"), Linux.fold("A"));
    }
}
