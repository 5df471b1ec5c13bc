//! One file to schedule: the arguments that say which and how, and the messages that come of it.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueEnum;
use indicatif::{ProgressBar, ProgressStyle};
use pipewright::Machine;
use pipewright_targets::{Message, Output, Progress, Settings};

use crate::failure::{Failure, say};
use crate::{files, target};

/// The arguments that `schedule` and `explain` share.
#[derive(Debug, clap::Args)]
pub struct Job {
    /// A name from `pipewright targets`, or the path of an .mdl file
    #[arg(short, long)]
    target: String,
    /// GNU assembly, or for the C6000 linear assembly; - for standard input
    input: PathBuf,
    /// How blocks are ordered before allocation
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    pressure: Pressure,
    /// How loops are software-pipelined
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    pipeline: Pipeline,
    /// Never switch interrupts off around a loop
    #[arg(long)]
    interruptible: bool,
    /// Promise that memory reached through different pointer arguments does not overlap
    #[arg(long)]
    no_alias: bool,
    /// Never write these registers, not even to save and restore them
    #[arg(long, value_name = "REGISTER,...", value_delimiter = ',')]
    reserve: Vec<String>,
    /// How freely accesses to memory are rearranged
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    memory: Memory,
    /// Keep stores to the frame and the clearing of registers, and add no spill and no branch on data
    #[arg(long)]
    secrets: bool,
    /// Define a symbol for the assembler's conditionals and macros; its value is 1 unless given
    #[arg(short = 'D', value_name = "NAME[=VALUE]")]
    defines: Vec<String>,
    /// Look for included files in this folder too
    #[arg(short = 'I', value_name = "FOLDER")]
    include_folders: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
enum Memory {
    /// Wherever one thread cannot tell the difference
    #[default]
    Relaxed,
    /// All but the function's own spills keep their order and their width
    Ordered,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
enum Pressure {
    /// Try the others and the input's own order, and improve the winner
    #[default]
    Best,
    /// Pay no heed to registers
    None,
    /// Charge for each register above the limit
    Weighted,
    /// Charge only for pressure above that of a schedule built to keep it low
    Model,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
enum Pipeline {
    /// Try both schedulers, and keep the fastest loop, which may be the plain one
    #[default]
    Best,
    /// List-schedule unrolled copies, with backtracking
    Backtrack,
    /// Iterative modulo scheduling
    Iterative,
    /// Leave every loop plain
    Off,
}

/// A file that has been scheduled.
pub struct Done {
    pub machine: Cow<'static, Machine>,
    pub source: Vec<u8>,
    pub output: Output,
}

impl Job {
    /// Schedules the input, and prints every message about it. `destination` is where the caller will write.
    pub fn run(&self, explain: bool, destination: Option<&Path>) -> Result<Done, Failure> {
        let (machine, description) = target::machine(&self.target)?;
        files::protect(destination, &description, "the target's description")?;
        if explain {
            files::protect(destination, std::slice::from_ref(&self.input), "the input")?;
        }
        let source = files::read(&self.input)?;
        let bar = progress_bar();
        let outcome = pipewright_targets::schedule(&machine, &source, &self.settings(explain, bar.clone()));
        bar.finish_and_clear();
        let messages = outcome.as_ref().map_or_else(|messages| messages, |output| &output.messages);
        messages.iter().for_each(|message| self.tell(message));
        let output = outcome.map_err(|_| Failure::Reported)?;
        files::protect(destination, &output.included, "a file that the input includes")?;
        Ok(Done { machine, source, output })
    }

    /// What messages call the input.
    pub fn name(&self) -> &Path {
        if files::is_standard(&self.input) { Path::new("<stdin>") } else { &self.input }
    }

    fn settings(&self, explain: bool, bar: ProgressBar) -> Settings {
        let mut settings = Settings::default();
        settings.options.pressure = match self.pressure {
            Pressure::Best => pipewright::Pressure::Best,
            Pressure::None => pipewright::Pressure::None,
            Pressure::Weighted => pipewright::Pressure::Weighted,
            Pressure::Model => pipewright::Pressure::Model,
        };
        settings.options.pipeline = match self.pipeline {
            Pipeline::Best => pipewright::Pipeline::Best,
            Pipeline::Backtrack => pipewright::Pipeline::Backtrack,
            Pipeline::Iterative => pipewright::Pipeline::Iterative,
            Pipeline::Off => pipewright::Pipeline::Off,
        };
        settings.options.interruptible = self.interruptible;
        settings.no_alias = self.no_alias;
        settings.reserve = self.reserve.iter().map(|name| name.trim().to_owned()).collect();
        settings.memory = match self.memory {
            Memory::Relaxed => pipewright_targets::Memory::Relaxed,
            Memory::Ordered => pipewright_targets::Memory::Ordered,
        };
        settings.secrets = self.secrets;
        let definitions = self.defines.iter().map(|text| text.split_once('=').unwrap_or((text, "1")));
        settings.defines = definitions.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        settings.include_folders = self.include_folders.clone();
        settings.path = Some(self.input.clone()).filter(|path| !files::is_standard(path));
        settings.explain = explain;
        settings.progress = Some(Progress::new(move |done, all| {
            bar.set_length(all as u64);
            bar.set_position(done as u64);
        }));
        settings
    }

    fn tell(&self, message: &Message) {
        let file = message.file.as_deref().unwrap_or(self.name()).display();
        let line = message.line.map(|line| format!(":{line}")).unwrap_or_default();
        say(format_args!("{file}{line}: {}: {}", message.severity, message.text));
        if let Some(help) = &message.help {
            say(format_args!("  help: {help}"));
        }
    }
}

/// A line that counts functions and seconds. It shows only on a terminal.
fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} scheduled {pos} of {len} functions in {elapsed}");
    let bar = ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}
