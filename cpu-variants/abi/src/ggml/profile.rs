//! With `GGML_FAT_PROFILE=FILE`, what `ggml-fat profile` needs of each graph is appended to FILE.
//!
//! It is what `GGML_FAT_PLAN` gives, in a form that costs little. A plan's stages are described once, their work whenever
//! a size changes, and for most graphs only the times are written.

use super::types::Tensor as HostTensor;
use crate::record::{append, named_file};
use ggml_fat_engine::{Account, Node, Plan, Revision, Tensor};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};
use std::time::SystemTime;

const VARIABLE: &str = "GGML_FAT_PROFILE";
const HEADER: &str = "ggml-fat-profile 1\n";

/// The tier that computes. A process has one.
pub(super) static TIER: OnceLock<&str> = OnceLock::new();

/// What a process has written.
struct Written {
    process: u32,
    described: BTreeSet<u64>,
    /// By a plan's address, the description that it last had.
    current: BTreeMap<usize, u64>,
}

/// What writes the file, if one was asked for. It is only for graphs that [`graph`](super::graph) has translated.
pub(super) fn listener<'a>() -> Option<&'a dyn Fn(&Account)> {
    static FILE: LazyLock<Option<PathBuf>> = LazyLock::new(|| named_file(VARIABLE));
    // SAFETY: translating gives each tensor its host's as an origin.
    FILE.is_some().then_some(&|account| FILE.iter().for_each(|file| unsafe { record(file, account) }))
}

/// # Safety
/// Each origin in the plan, but for those of a custom operator, is null or a host's tensor.
unsafe fn record(file: &Path, account: &Account) {
    static WRITTEN: Mutex<Written> = Mutex::new(Written::new(0));
    let mut text = String::with_capacity(8 * account.stages.len() + 256);
    let mut written = WRITTEN.lock().unwrap_or_else(PoisonError::into_inner);
    if written.process != std::process::id() {
        *written = Written::new(std::process::id());
    }
    // SAFETY: the caller's promise.
    unsafe { written.write(account, &mut text) }.ok();
    append(file, VARIABLE, &text);
}

/// A number for the calling thread. It needs no destructor, which would keep the library from being closed.
fn thread() -> u64 {
    static COUNT: AtomicU64 = AtomicU64::new(1);
    thread_local!(static OWN: u64 = COUNT.fetch_add(1, Relaxed));
    OWN.with(|&own| own)
}

impl Written {
    const fn new(process: u32) -> Self {
        Self { process, described: BTreeSet::new(), current: BTreeMap::new() }
    }

    unsafe fn write(&mut self, account: &Account, text: &mut String) -> fmt::Result {
        let (end, plan) = (SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos(), account.plan);
        let (address, process, thread) = (std::ptr::from_ref(plan).addr(), self.process, thread());
        let known = self.current.get(&address).filter(|_| plan.revision() == Revision::Kept);
        let (id, is_known) = known.map_or_else(|| (identity(plan), false), |&id| (id, true));
        if self.described.insert(id) {
            writeln!(text, "{HEADER}plan process={process} plan={id} tier={}", TIER.get().unwrap_or(&""))?;
            for (index, stage) in plan.stages().iter().enumerate() {
                write!(text, "stage process={process} plan={id}")?;
                // SAFETY: the caller's promise.
                unsafe { describe(&plan.nodes()[stage.nodes.clone()], text) }?;
                let kernels = account.kernels(index).join("+");
                writeln!(text, "{}{kernels}", if kernels.is_empty() { "" } else { " kernel=" })?;
            }
        }
        if !is_known {
            self.current.insert(address, id);
            let stages = plan.stages().iter().map(|stage| Work::of_all(&plan.nodes()[stage.nodes.clone()]));
            let all: Vec<_> = stages.collect();
            let columns = all.iter().map(|work| work.columns).max().unwrap_or(0);
            write!(text, "work process={process} plan={id} columns={columns} bytes=")?;
            all.iter().try_for_each(|work| write!(text, "{},", work.bytes))?;
            text.push_str(" multiply_adds=");
            all.iter().try_for_each(|work| write!(text, "{},", work.multiply_adds))?;
            text.push('\n');
        }
        let (threads, entering) = (account.threads, (account.reading + account.planning).as_nanos());
        write!(
            text,
            "run process={process} plan={id} thread={thread} threads={threads} end_ns={end} entering_ns={entering} ns="
        )?;
        account.times().try_for_each(|time| write!(text, "{},", time.as_nanos() as u64))?;
        text.write_char('\n')
    }
}

/// Differs for two plans, and for two states of one whose descriptions would: in a stage, an operator, some weights, or the columns that decide
/// their kernels.
fn identity(plan: &Plan) -> u64 {
    let mix = |hash: u64, word: usize| (hash ^ word as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29);
    let of_node = |hash, node: &Node| {
        let weights = Work::matrix(node).filter(|_| node.op.name().starts_with("MUL_MAT"));
        let (place, columns) = weights.map_or((0, 0), |it| (it.address(), Work::of(node).columns));
        [std::ptr::from_ref(node.op).addr(), place, columns].into_iter().fold(hash, mix)
    };
    let nodes = plan.nodes().iter().fold(std::ptr::from_ref(plan).addr() as u64, of_node);
    plan.stages().iter().map(|stage| stage.nodes.end).fold(nodes, mix)
}

/// Names a stage's operators, and the tensor that it spends most on.
///
/// # Safety
/// As for [`record`].
unsafe fn describe(nodes: &[Node], text: &mut String) -> fmt::Result {
    let mut seen = BTreeSet::new();
    let operators: Vec<_> = nodes.iter().map(|node| node.op.name()).filter(|&name| seen.insert(name)).collect();
    let Some(node) = nodes.iter().max_by_key(|node| Work::of(node).multiply_adds) else { return Ok(()) };
    let tensor = Work::matrix(node).unwrap_or(&node.dst);
    let origin = tensor.origin.cast::<HostTensor>().cast_const();
    // SAFETY: the caller's promise.
    let name = if node.op.name().contains("CUSTOM") { None } else { unsafe { origin.as_ref() }.map(HostTensor::name) };
    let name = name.unwrap_or_default().replace(|letter: char| letter.is_whitespace() || letter.is_control(), "_");
    write!(text, " operators={} tensor={name} type={}", operators.join(","), tensor.dtype)
}

/// The least that some nodes must do.
#[derive(Default)]
struct Work {
    /// For a product, those of its weights or its cache; otherwise all that is read and written.
    bytes: usize,
    multiply_adds: usize,
    columns: usize,
}

impl Work {
    /// The weights or the keys that a node multiplies by.
    fn matrix(node: &Node) -> Option<&Tensor> {
        match node.op.name() {
            "FLASH_ATTN_EXT" => node.optional(1),
            "MUL_MAT" | "MUL_MAT_ID" | "CONV_2D" => node.optional(0),
            _ => None,
        }
    }

    fn of(node: &Node) -> Self {
        let (size, dst) = (|tensor: &Tensor| tensor.dtype.row_bytes(tensor.ne[0]) * tensor.rows(), &node.dst);
        let products =
            |bytes, depth: usize, columns| Self { bytes, multiply_adds: dst.len().saturating_mul(depth), columns };
        match (node.op.name(), Self::matrix(node), node.optional(2)) {
            ("MUL_MAT", Some(weights), _) => products(size(weights), weights.ne[0], dst.ne[1]),
            ("MUL_MAT_ID", Some(weights), _) => {
                // The choices may have been overwritten by now, so the experts are taken to be equally likely.
                let missed = (1.0 - dst.ne[1] as f64 / weights.ne[2] as f64).max(0.0);
                let missed = (0..dst.ne[2].min(512)).fold(1.0, |share, _| share * missed);
                products((size(weights) as f64 * (1.0 - missed)) as usize, weights.ne[0], dst.ne[2])
            }
            ("FLASH_ATTN_EXT", Some(keys), Some(values)) => {
                let multiply_adds = dst.rows().saturating_mul(keys.ne[1] * (keys.ne[0] + values.ne[0]));
                Self { bytes: size(keys) + size(values), multiply_adds, columns: dst.ne[2] }
            }
            (_, Some(kernel), _) => products(size(kernel), kernel.ne[..3].iter().product(), dst.ne[0] * dst.ne[1]),
            // These touch only the rows that are named.
            ("GET_ROWS", ..) => Self { bytes: size(dst), ..Self::default() },
            ("SET_ROWS", ..) => Self { bytes: node.optional(0).map_or(0, size), ..Self::default() },
            _ => Self { bytes: node.sources().chain([dst]).map(size).sum(), ..Self::default() },
        }
    }

    /// What is fused with a product works on its results while they are in a cache.
    fn of_all(nodes: &[Node]) -> Self {
        let multiplies = nodes.iter().any(|node| Self::matrix(node).is_some());
        let counted = nodes.iter().filter(|node| !multiplies || Self::matrix(node).is_some()).map(Self::of);
        counted.fold(Self::default(), |sum, work| Self {
            bytes: sum.bytes + work.bytes,
            multiply_adds: sum.multiply_adds.saturating_add(work.multiply_adds),
            columns: sum.columns.max(work.columns),
        })
    }
}
