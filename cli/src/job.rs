//! One file to schedule: the arguments that say which and how, and the messages that come of it.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use clap::ValueEnum;
use indicatif::{ProgressBar, ProgressStyle};
use pipewright::Machine;
use pipewright_targets::{Output, Progress, Settings};

use crate::failure::Failure;
use crate::input::{self, Reading};
use crate::{files, target};

/// The arguments that `schedule` and `explain` share.
#[derive(Debug, clap::Args)]
pub struct Job {
    #[command(flatten)]
    reading: Reading,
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
    /// Promise that so many bytes past either end of any buffer may be read, so that C6000 loops can load ahead
    #[arg(long, value_name = "BYTES", default_value_t = 0)]
    speculate_loads: u32,
    /// The assembler that C6000 output is for
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    syntax: Syntax,
    /// Schedule just these functions of GNU assembly, and write the others as they came
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    only: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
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

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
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

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
enum Syntax {
    /// GNU as
    #[default]
    Gnu,
    /// TI's assembler
    Ti,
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
        let (machine, description) = target::machine(&self.reading.target)?;
        files::protect(destination, &description, "the target's description")?;
        if explain {
            files::protect(destination, std::slice::from_ref(&self.input), "the input")?;
        }
        let (source, settings) = self.reading.read(&self.input)?;
        let bar = progress_bar();
        let outcome = pipewright_targets::schedule(&machine, &source, &self.settings(settings, explain, bar.clone()));
        bar.finish_and_clear();
        let messages = outcome.as_ref().map_or_else(|messages| messages, |output| &output.messages);
        messages.iter().for_each(|message| input::tell(&self.input, message));
        let output = outcome.map_err(|_| Failure::Reported)?;
        files::protect(destination, &output.included, "a file that the input includes")?;
        Ok(Done { machine, source, output })
    }

    /// What messages call the input.
    pub fn name(&self) -> &Path {
        input::name(&self.input)
    }

    fn settings(&self, mut settings: Settings, explain: bool, bar: ProgressBar) -> Settings {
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
        settings.syntax = match self.syntax {
            Syntax::Gnu => pipewright_targets::Syntax::Gnu,
            Syntax::Ti => pipewright_targets::Syntax::Ti,
        };
        settings.options.interruptible = self.interruptible;
        settings.speculate_loads = self.speculate_loads;
        settings.only = self.only.iter().map(|name| name.trim().to_owned()).collect();
        settings.heading = Some(self.words().join(" "));
        settings.explain = explain;
        settings.progress = Some(Progress::new(move |done, all| {
            bar.set_length(all as u64);
            bar.set_position(done as u64);
        }));
        settings
    }

    /// The options that differ from their defaults, as the command takes them.
    fn words(&self) -> Vec<String> {
        fn choice<T: ValueEnum + Default + PartialEq>(option: &str, value: &T) -> Option<String> {
            Some(format!("{option} {}", value.to_possible_value().filter(|_| *value != T::default())?.get_name()))
        }
        let mut words = self.reading.words();
        words.extend(choice("--pressure", &self.pressure).into_iter().chain(choice("--pipeline", &self.pipeline)));
        words.extend(self.interruptible.then(|| "--interruptible".to_owned()));
        words.extend((self.speculate_loads > 0).then(|| format!("--speculate-loads {}", self.speculate_loads)));
        words.extend((!self.only.is_empty()).then(|| format!("--only {}", self.only.join(","))));
        words
    }
}

/// A line that counts functions and seconds. It shows only on a terminal.
fn progress_bar() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} scheduled {pos} of {len} functions in {elapsed}");
    let bar = ProgressBar::no_length().with_style(style.unwrap_or_else(|_| ProgressStyle::default_spinner()));
    bar.enable_steady_tick(Duration::from_millis(200));
    bar
}
