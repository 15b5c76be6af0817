//! Reading what a backend wrote to the file that `GGML_FAT_PROFILE` names.
//!
//! Each line is a word and then `key=value` fields. Lines and fields that are unknown are passed over, and so is a last
//! line that a kill has cut short.

use std::collections::HashMap;
use std::io::{self, BufRead};

/// One stage of a plan: a few nodes that are computed together.
#[derive(Clone, Debug, Default)]
pub(super) struct Stage {
    /// Its nodes' operators, each once.
    pub operators: Vec<String>,
    /// The name of the weights or the cache that it reads most of, or else of its result.
    pub tensor: String,
    /// That tensor's type.
    pub dtype: String,
    pub kernel: Option<String>,
}

#[derive(Default)]
struct Plan {
    stages: Vec<Stage>,
    tier: String,
    columns: u64,
    bytes: Vec<u64>,
    multiply_adds: Vec<u64>,
}

/// One computed graph.
pub(super) struct Run<'a> {
    pub process: u64,
    pub thread: u64,
    pub tier: &'a str,
    pub threads: usize,
    /// The most columns that any weights were multiplied by: the tokens of a batch.
    pub columns: u64,
    /// In nanoseconds since 1970.
    pub end: u64,
    /// The nanoseconds before its first stage, in which it was read and planned.
    pub entering: u64,
    pub stages: Vec<Spent<'a>>,
}

pub(super) struct Spent<'a> {
    pub stage: &'a Stage,
    pub nanoseconds: u64,
    pub bytes: u64,
    pub multiply_adds: u64,
}

impl Run<'_> {
    pub fn nanoseconds(&self) -> u64 {
        self.entering + self.stages.iter().map(|spent| spent.nanoseconds).sum::<u64>()
    }
}

pub(super) fn read(mut input: impl BufRead, mut visit: impl FnMut(&Run) -> io::Result<()>) -> io::Result<()> {
    let (mut plans, mut bytes) = (HashMap::<(u64, u64), Plan>::new(), Vec::new());
    while input.read_until(b'\n', &mut bytes)? > 0 && bytes.ends_with(b"\n") {
        let line = String::from_utf8_lossy(&std::mem::take(&mut bytes)).into_owned();
        let text = |key: &str| line.split_whitespace().find_map(|word| word.strip_prefix(key)?.strip_prefix('='));
        let words = |key| text(key).unwrap_or_default().split(',').filter(|word| !word.is_empty());
        let numbers = |key| words(key).map(|word| word.parse().unwrap_or(0)).collect::<Vec<u64>>();
        let number = |key| numbers(key).pop().unwrap_or(0);
        let (process, owned) = (number("process"), |key| text(key).unwrap_or_default().to_owned());
        let plan = plans.entry((process, number("plan"))).or_default();
        match line.split_whitespace().next().unwrap_or_default() {
            "ggml-fat-profile" if line.split_whitespace().nth(1) != Some("1") => {
                return Err(io::Error::other("a later ggml-fat's library wrote it"));
            }
            "plan" => *plan = Plan { tier: owned("tier"), ..Plan::default() },
            "stage" => plan.stages.push(Stage {
                operators: words("operators").map(String::from).collect(),
                tensor: owned("tensor"),
                dtype: owned("type"),
                kernel: text("kernel").map(String::from),
            }),
            "work" => {
                (plan.columns, plan.bytes, plan.multiply_adds) =
                    (number("columns"), numbers("bytes"), numbers("multiply_adds"));
            }
            "run" => {
                let all = plan.stages.iter().zip(numbers("ns")).zip(plan.bytes.iter().zip(&plan.multiply_adds));
                let spent = |((stage, nanoseconds), (&bytes, &multiply_adds))| Spent {
                    stage,
                    nanoseconds,
                    bytes,
                    multiply_adds,
                };
                visit(&Run {
                    process,
                    thread: number("thread"),
                    tier: &plan.tier,
                    threads: number("threads") as usize,
                    columns: plan.columns,
                    end: number("end_ns"),
                    entering: number("entering_ns"),
                    stages: all.map(spent).collect(),
                })?;
            }
            _ => {}
        }
    }
    Ok(())
}
