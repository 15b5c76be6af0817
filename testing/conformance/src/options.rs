//! The flags of `ggml-fat ops`.

use crate::files::numbering::Version;
use ggml_fat_platform::{files, ram};
use ggml_fat_reference::Profile;
use ggml_fat_tiers::Tier;
use regex_lite::Regex;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

/// The flags of `ggml-fat ops`.
#[derive(Debug, clap::Args)]
#[allow(clippy::struct_excessive_bools, reason = "each is a flag")]
pub struct OpsArgs {
    /// What to do with each case
    #[arg(value_enum, default_value_t, ignore_case = true)]
    pub(crate) mode: Mode,
    /// A folder of variants, ours or upstream's; repeat it to compare [default: GGML_FAT_PATH, or what build stages]
    #[arg(long = "dir", value_name = "DIR")]
    pub(crate) dirs: Vec<PathBuf>,
    /// Tiers, separated by commas; `best` or `CPU` for the best that can run [default: all that can run]
    #[arg(short, long = "backend", value_name = "TIERS", value_delimiter = ',', value_parser = choice)]
    pub(crate) backends: Vec<Choice>,
    /// Run our variants as backends of the libggml-base in this folder, not through `ggml_fat_api`
    #[arg(long, value_name = "DIR")]
    pub(crate) ggml: Option<PathBuf>,
    /// Compare with the best variant in this folder, not with the f64 reference
    #[arg(long, value_name = "DIR")]
    pub(crate) reference: Option<PathBuf>,
    /// Start each worker under this command, such as "qemu-x86_64 -cpu Nehalem"
    #[arg(long, value_name = "COMMAND")]
    pub(crate) wrap: Option<String>,

    /// Only these operators, separated by commas: names, patterns such as MUL_MAT.*, or whole cases as printed
    #[arg(short, long, value_name = "OPS", help_heading = "Cases")]
    pub(crate) ops: Vec<String>,
    /// Only cases whose text in brackets matches
    #[arg(short, long, value_name = "REGEX", help_heading = "Cases")]
    pub(crate) params: Option<Regex>,
    /// Take the cases from a file, in our format or upstream's
    #[arg(long = "test-file", value_name = "FILE", help_heading = "Cases")]
    pub(crate) test_files: Vec<PathBuf>,
    /// The ggml version that wrote an upstream file [default: inferred]
    #[arg(long, value_name = "VERSION", help_heading = "Cases")]
    pub(crate) ggml_version: Option<Version>,
    /// Run this case, written as a line of our format
    #[arg(long = "case", value_name = "LINE", help_heading = "Cases")]
    pub(crate) cases: Vec<String>,
    /// Run the cases that failed in a JSON report, on its tiers and with its seed
    #[arg(long, value_name = "REPORT", conflicts_with_all = ["test_files", "cases"], help_heading = "Cases")]
    pub(crate) rerun_failed: Option<PathBuf>,
    /// Which built-in cases: `full`, or `small` for emulators
    #[arg(long, default_value = "full", value_parser = profile, help_heading = "Cases")]
    pub(crate) profile: Profile,
    /// Only every Nth case, starting with the Ith; I counts from 1
    #[arg(long, value_name = "I/N", value_parser = shard, help_heading = "Cases")]
    pub(crate) shard: Option<(usize, usize)>,
    /// The seed of the inputs [default: 0]
    #[arg(long, help_heading = "Cases")]
    pub(crate) seed: Option<u64>,
    /// Fail a case that a library does not support
    #[arg(long, help_heading = "Cases")]
    pub(crate) require_support: bool,
    /// List the operators, and stop
    #[arg(long, help_heading = "Cases")]
    pub(crate) list_ops: bool,
    /// List the operators with and without cases, and stop
    #[arg(long, help_heading = "Cases")]
    pub(crate) show_coverage: bool,

    /// Worker processes; -1 for one on every CPU that may be used
    #[arg(short, long, value_name = "N", env = "GGML_FAT_JOBS", default_value = "1", value_parser = jobs)]
    #[arg(allow_negative_numbers = true, help_heading = "Resources")]
    pub(crate) jobs: usize,
    /// Threads, shared out among the workers [default: every CPU that may be used]
    #[arg(short, long, value_name = "N", help_heading = "Resources")]
    threads: Option<NonZero<usize>>,
    /// Memory for all running cases, such as 512M or 4G [default: half of the machine's]
    #[arg(long, value_name = "SIZE", value_parser = size, help_heading = "Resources")]
    memory: Option<usize>,
    /// The time limit of a case [default: 60, and 1 more for each GFLOP]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = "Resources")]
    pub(crate) timeout: Option<Duration>,
    /// Where reference results are kept [default: ggml-fat-ops in the user's cache folder]
    #[arg(long, value_name = "DIR", help_heading = "Resources")]
    cache: Option<PathBuf>,
    /// Neither read nor keep reference results
    #[arg(long, conflicts_with = "cache", help_heading = "Resources")]
    no_cache: bool,
    /// For perf: how long to time each case on each library
    #[arg(long, value_name = "SECONDS", default_value = "0.5", value_parser = seconds, help_heading = "Resources")]
    pub(crate) time: Duration,
    /// For perf: the turns that each library gets, of which the fastest counts
    #[arg(long, value_name = "N", default_value = "5", help_heading = "Resources")]
    pub(crate) rounds: NonZero<u32>,

    /// The format of standard output
    #[arg(long, value_enum, default_value_t, ignore_case = true, value_name = "FORMAT", help_heading = "Reports")]
    pub(crate) output: Format,
    /// Also write a report, in the format that its name ends with: .json, .xml, .csv or .sql
    #[arg(long = "report", value_name = "FILE", value_parser = report, help_heading = "Reports")]
    pub(crate) reports: Vec<(PathBuf, Format)>,

    /// Serve the runner that started this process.
    #[arg(long, hide = true)]
    pub(crate) worker: bool,
}

impl OpsArgs {
    pub(crate) fn threads(&self) -> usize {
        self.threads.map_or_else(usable_cpus, usize::from)
    }

    pub(crate) fn memory(&self) -> usize {
        self.memory.unwrap_or_else(|| ram::total() / 2)
    }

    pub(crate) fn cache(&self) -> Option<PathBuf> {
        self.cache.clone().or_else(|| Some(files::cache_home()?.join("ggml-fat-ops"))).filter(|_| !self.no_cache)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Mode {
    /// Compare its result with the reference's
    #[default]
    Test,
    /// Time it
    Perf,
    /// Ask whether it is supported
    Support,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::Test => "test",
            Self::Perf => "perf",
            Self::Support => "support",
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub(crate) enum Format {
    #[default]
    Console,
    Csv,
    Sql,
    Json,
    Junit,
}

/// One word of `-b`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Choice {
    All,
    Best,
    Tier(&'static Tier),
}

fn usable_cpus() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn choice(text: &str) -> Result<Choice, String> {
    match text.trim().to_ascii_lowercase().as_str() {
        "all" => Ok(Choice::All),
        "best" | "cpu" => Ok(Choice::Best),
        name => Tier::named(name).map(Choice::Tier).ok_or_else(|| {
            format!("the choices are all, best, {}", Tier::all().map(|tier| tier.name).collect::<Vec<_>>().join(", "))
        }),
    }
}

fn profile(text: &str) -> Result<Profile, &'static str> {
    Profile::named(text).ok_or("the profiles are full and small")
}

fn shard(text: &str) -> Result<(usize, usize), &'static str> {
    let pair = text.split_once('/').and_then(|(index, count)| Some((index.parse().ok()?, count.parse().ok()?)));
    pair.filter(|(index, count)| (1..=*count).contains(index)).ok_or("write I/N, with I from 1 to N")
}

fn jobs(text: &str) -> Result<usize, &'static str> {
    match text.trim() {
        "" => Ok(1),
        "-1" => Ok(usable_cpus()),
        number => {
            let count = number.parse().ok().filter(|count| (1..=1024).contains(count));
            count.ok_or("-j and GGML_FAT_JOBS take a number from 1 to 1024, or -1 for every CPU")
        }
    }
}

fn size(text: &str) -> Result<usize, &'static str> {
    let text = text.trim().to_ascii_uppercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power = ["", "K", "M", "G", "T"].iter().position(|known| *known == unit.trim_end_matches(['I', 'B']));
    let bytes = number.trim().parse::<f64>().ok().zip(power).map(|(n, power)| n * 1024_f64.powi(power as i32));
    let bytes = bytes.filter(|bytes| (1.0..1e18).contains(bytes));
    bytes.map(|bytes| bytes as usize).ok_or("write a size such as 512M or 4G")
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.trim().parse().ok().filter(|seconds| (1e-3..=1e7).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("write a number of seconds from 0.001 to 10000000")
}

fn report(text: &str) -> Result<(PathBuf, Format), &'static str> {
    let format = match text.rsplit_once('.').unwrap_or_default().1.to_ascii_lowercase().as_str() {
        "json" => Format::Json,
        "xml" => Format::Junit,
        "csv" => Format::Csv,
        "sql" => Format::Sql,
        _ => return Err("the name must end with .json, .xml, .csv or .sql"),
    };
    Ok((text.into(), format))
}
