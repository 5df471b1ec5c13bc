//! `pipewright compare`.

mod mca;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use pipewright::Machine;
use pipewright_targets::Settings;
use pipewright_targets::calibration::{Probe, probes, timeline};

use self::mca::Mca;
use crate::failure::Failure;
use crate::input::{self, Reading};
use crate::{files, target};

/// A probe runs twice this often, and the second half is timed. It is a multiple of every short period.
const SETTLED: usize = 12;

/// The probes that llvm-mca is given at once.
const BATCH: usize = 32;

/// Show where a description and llvm-mca disagree
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    reading: Reading,
    /// LLVM's name for the processor
    #[arg(long, value_name = "CPU")]
    mca: String,
    /// The llvm-mca to run [default: the newest on the PATH]
    #[arg(long, value_name = "PROGRAM")]
    llvm_mca: Option<PathBuf>,
    /// Assembly to time as one straight line. Without it, each timing class is probed
    input: Option<PathBuf>,
}

const EXAMPLES: &str = "\
Examples:
  pipewright compare --target cortex-a55 --mca cortex-a55
  pipewright compare --target my-core.mdl --mca sifive-u74 kernel.s

Both are models. Where they disagree, a measurement or the manual has to say which is right.";

pub fn run(args: &Args) -> Result<(), Failure> {
    let (machine, _) = target::machine(&args.reading.target)?;
    let mca = Mca::find(args.llvm_mca.as_deref(), &machine, &args.mca)?;
    files::print(match &args.input {
        Some(path) => first_difference(&machine, &mca, &args.reading, path)?,
        None => classes(&machine, &mca)?,
    })
}

/// A row for each latency and throughput on which the two disagree. Mnemonics with the same figures share one.
fn classes(machine: &Machine, mca: &Mca) -> Result<String, Failure> {
    let probes = probes(machine);
    let texts: Vec<&str> = probes.iter().map(|probe| &*probe.text).collect();
    let timed = texts.chunks(BATCH).flat_map(|batch| mca.issue_cycles(batch, 2 * SETTLED + 1));
    let (mut rows, mut compared, mut differing, mut refusal) = (BTreeMap::<String, Vec<&str>>::new(), 0, 0, None);
    for (probe, theirs) in probes.iter().zip(timed) {
        match theirs.and_then(|theirs| measure(machine, probe, &theirs)) {
            Ok((ours, theirs)) if (ours - theirs).abs() > 0.05 => {
                let figure = if probe.is_chain { "latency" } else { "throughput" };
                let row =
                    rows.entry(format!("{:<28} {figure:<10} {ours:>6.2} {theirs:>8.2}", probe.class)).or_default();
                row.extend(probe.text.lines().next());
                (compared, differing) = (compared + 1, differing + 1);
            }
            Ok(_) => compared += 1,
            Err(cause) => refusal = refusal.or(Some(cause)),
        }
    }
    if let Some(cause) = refusal.filter(|_| compared == 0) {
        return Err(Failure::Input(cause));
    }
    let mut text = format!("{:<28} {:<10} {:>6} {:>8}  example\n", "class", "cycles of", "ours", "llvm-mca");
    for (row, examples) in rows {
        let more = if examples.len() > 1 { format!(", and {} more", examples.len() - 1) } else { String::new() };
        text += &format!("{row}  {}{more}\n", examples[0]);
    }
    Ok(format!("{text}{differing} of {compared} figures differ; {} probes could not be run\n", probes.len() - compared))
}

/// The cycles for each instruction of `probe` in the steady state: by the description, and by `theirs`.
fn measure(machine: &Machine, probe: &Probe, theirs: &[u32]) -> Result<(f64, f64), String> {
    let ours = timeline(machine, probe.text.as_bytes(), &Settings::default(), 2 * SETTLED + 1)
        .map_err(|message| message.text)?;
    let ours: Vec<u32> = ours.iter().map(|issue| issue.cycle).collect();
    let half = SETTLED * probe.text.lines().count();
    let each = |cycles: &[u32]| Some(f64::from(cycles.get(2 * half)?.saturating_sub(*cycles.get(half)?)) / half as f64);
    each(&ours)
        .zip(each(theirs))
        .filter(|_| ours.len() == theirs.len())
        .ok_or_else(|| "llvm-mca reads other instructions".to_owned())
}

fn first_difference(machine: &Machine, mca: &Mca, reading: &Reading, path: &Path) -> Result<String, Failure> {
    let (source, settings) = reading.read(path)?;
    let ours = timeline(machine, &source, &settings, 1).map_err(|message| {
        input::tell(path, &message);
        Failure::Reported
    })?;
    // It is given no labels, so a numeric one has to be somewhere ahead and behind.
    let labels: String = (0..100).map(|number| format!("{number}:\n")).collect();
    let text: String = ours.iter().flat_map(|issue| [&issue.text, "\n"]).collect();
    let theirs = mca.issue_cycles(&[&format!("{labels}{text}{labels}")], 1).remove(0).map_err(Failure::Input)?;
    if ours.len() != theirs.len() {
        let counts = format!("llvm-mca makes {} instructions of these {}", theirs.len(), ours.len());
        return Err(Failure::Input(format!(
            "{counts}\n  help: write out the pseudo-instructions that stand for several"
        )));
    }
    let Some((last, their_last)) = ours.last().zip(theirs.last()) else {
        return Ok("the file has no instructions\n".to_owned());
    };
    Ok(match ours.iter().zip(&theirs).find(|&(issue, &cycle)| issue.cycle != cycle) {
        Some((issue, cycle)) => format!(
            "{}:{}: `{}` issues in cycle {}, and by llvm-mca in {cycle}\nthe last instruction issues in cycle {}, and by llvm-mca in {their_last}\n",
            input::name(path).display(),
            issue.line,
            issue.text.trim_end(),
            issue.cycle,
            last.cycle
        ),
        None => format!("all {} instructions issue in the same cycles\n", ours.len()),
    })
}
