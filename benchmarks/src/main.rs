//! Times the shipped matrix products, and shows each as a share of the limit that binds it.

#![forbid(unsafe_code)]

mod paired;

use anyhow::{Context as _, Result, ensure};
use clap::Parser;
use ggml_fat_builder::Builder;
use ggml_fat_limits::{Limits, UNCACHED_BYTES};
use ggml_fat_loader::{Context, DType, Tensor, Variant};
use ggml_fat_tiers::{Cpu, OURS, Tier};
use paired::Ratio;
use std::path::PathBuf;
use std::time::Instant;

/// Times matrix products. A share is of the memory limit or the arithmetic one, whichever is reached first.
#[derive(Parser)]
struct Options {
    /// The tier [default: the best that runs here]
    #[arg(long)]
    tier: Option<String>,
    /// A folder of variants [default: build the tier]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Other folders of variants, or single variants of any tier. They are timed in turn, and each adds a line of ratios
    #[arg(long, value_name = "PATH", value_delimiter = ',')]
    against: Vec<PathBuf>,
    /// Also copy the variant to this folder, for a later --against
    #[arg(long, value_name = "DIR")]
    save: Option<PathBuf>,
    /// Weight types [default: all]
    #[arg(long, value_delimiter = ',')]
    types: Vec<String>,
    /// Column counts
    #[arg(long, value_delimiter = ',', default_value = "1,3,8,17,100,256")]
    columns: Vec<usize>,
    /// The rows of a matrix
    #[arg(long, default_value_t = 4096)]
    rows: usize,
    /// The length of a row
    #[arg(long, default_value_t = 2560)]
    depth: usize,
    /// Threads
    #[arg(long, default_value_t = 2)]
    threads: usize,
    /// Use one matrix over and over, so that it stays in the caches
    #[arg(long)]
    cached: bool,
}

/// The types that are multiplied in 16 bits, where byte products can saturate.
const WIDE: [DType; 1] = [DType::Q8_0];
/// The best of these counts, since noise on a shared machine only ever slows a run.
const ROUNDS: usize = 15;

fn main() -> Result<()> {
    let options = Options::parse();
    ensure!(options.threads * options.rows * options.depth > 0, "threads, rows and depth must be above 0");
    let wanted = |name: &str| options.tier.as_ref().is_none_or(|wanted| wanted.eq_ignore_ascii_case(name));
    let tier =
        *OURS.iter().rfind(|tier| wanted(tier.name) && Cpu::current().runs(tier)).context("no such tier runs here")?;
    let dir = options.dir.clone().map_or_else(|| build(tier), Ok)?;
    let file = |path: &PathBuf| if path.is_dir() { path.join(tier.file_name()) } else { path.clone() };
    if let Some(folder) = &options.save {
        // It is read first, so that saving a variant over itself loses nothing.
        let variant = fs_err::read(file(&dir))?;
        fs_err::create_dir_all(folder)?;
        fs_err::write(folder.join(tier.file_name()), variant)?;
    }
    let open = |path| Variant::open(file(path))?.context(options.threads);
    let mut contexts = [&dir].into_iter().chain(&options.against).map(open).collect::<Result<Vec<_>, _>>()?;
    let named = |name: &String| DType::named(name).with_context(|| format!("{name} is not a type"));
    let mut types = options.types.iter().map(named).collect::<Result<Vec<_>>>()?;
    if types.is_empty() {
        let stores_weights = |dtype: &DType| dtype.is_quantized() && ![DType::Q8_1, DType::Q8_K].contains(dtype);
        types = [DType::F32, DType::F16, DType::BF16]
            .into_iter()
            .chain(DType::ALL.iter().copied().filter(stores_weights))
            .collect();
    }

    let limits = Limits::measure(tier, options.threads).context("the tier does not run here")?;
    let [floats, words, bytes, memory] =
        [limits.floats, limits.words, limits.bytes, limits.memory].map(|rate| rate / 1e9);
    println!("{tier} on {} threads", options.threads);
    println!("limits: {floats:.0} (f32), {words:.0} (16-bit), {bytes:.0} (8-bit) G multiply-adds/s; {memory:.1} GB/s");
    println!("G multiply-adds/s, and share of the memory (m) or arithmetic (a) limit");
    println!(
        "{:8}{}",
        "columns",
        options.columns.iter().map(|columns| format!("{columns:>13}")).collect::<Vec<_>>().concat()
    );
    for dtype in types {
        let weights = weights(dtype, &options)?;
        let arithmetic = match dtype.is_quantized() {
            false if dtype == DType::F32 => floats,
            false => floats.max(words),
            true if WIDE.contains(&dtype) && !limits.exact_bytes => words,
            true => bytes,
        };
        print!("{:8}", dtype.name());
        let mut ratios = vec![Vec::new(); options.against.len()];
        for &columns in &options.columns {
            let rates = rates(&mut contexts, dtype, &weights, columns, &options)?;
            let rate = rates[0].iter().copied().fold(0.0, f64::max) / 1e9;
            for (ratios, theirs) in ratios.iter_mut().zip(&rates[1..]) {
                ratios.push(format!("{:>13}", Ratio::of(&rates[0], theirs)));
            }
            let streaming = memory * (columns * dtype.block_len()) as f64 / dtype.block_bytes() as f64;
            let (limit, kind) =
                if streaming < arithmetic && !options.cached { (streaming, 'm') } else { (arithmetic, 'a') };
            print!("{rate:7.1} {:3.0}%{kind}", 100.0 * rate / limit);
        }
        println!();
        for (ratios, path) in ratios.iter().zip(&options.against) {
            println!("{:8}{}  over {}", "", ratios.concat(), path.display());
        }
    }
    Ok(())
}

/// Brings the tier's variant up to date, and gives its folder.
fn build(tier: &'static Tier) -> Result<PathBuf> {
    let folder = std::env::current_exe()?.with_file_name("timed");
    Builder::new().tiers(&[tier]).incremental(true).stage(&folder)?;
    Ok(folder)
}

fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

fn values(len: usize) -> Vec<f32> {
    (0..len).map(|i| ((i as u32).wrapping_mul(2_654_435_761) >> 20) as f32 / 2048.0 - 1.0).collect()
}

/// As many matrices as it takes to overflow the caches, or one.
fn weights(dtype: DType, options: &Options) -> Result<Vec<u8>> {
    ensure!(options.depth.is_multiple_of(dtype.block_len()), "the depth is not whole {dtype} blocks");
    let mut row = vec![0; dtype.row_bytes(options.depth)];
    dtype.quantize(&values(options.depth), &mut row);
    let matrices = if options.cached { 1 } else { UNCACHED_BYTES.div_ceil(row.len() * options.rows) };
    Ok(row.repeat(options.rows * matrices))
}

/// For each context, the multiply-adds a second of each round.
fn rates(
    contexts: &mut [Context],
    dtype: DType,
    weights: &[u8],
    columns: usize,
    options: &Options,
) -> Result<Vec<Vec<f64>>> {
    let (x, mut out) = (values(options.depth * columns), vec![0.0; options.rows * columns]);
    let x = Tensor::contiguous(DType::F32, &[options.depth, columns], &x)?;
    let shape = [options.depth, options.rows];
    let matrices = weights.chunks(dtype.row_bytes(options.depth) * options.rows);
    let matrices = matrices.map(|matrix| Tensor::contiguous(dtype, &shape, matrix)).collect::<Result<Vec<_>, _>>()?;
    let (mut matrices, mut outcome) = (matrices.iter().cycle(), Ok(()));
    let work = options.rows * options.depth * columns;
    let count = (100_000_000 / work.max(1)).max(1);
    let mut rates = vec![Vec::new(); contexts.len()];
    for _ in 0..ROUNDS {
        for (context, rates) in contexts.iter_mut().zip(&mut rates) {
            let mut multiply = |&matrix| context.mul_mat(matrix, x, &mut out);
            let took = seconds(|| outcome = matrices.by_ref().take(count).try_for_each(&mut multiply));
            std::mem::replace(&mut outcome, Ok(()))?;
            rates.push((count * work) as f64 / took);
        }
    }
    Ok(rates)
}
