//! How an assembly file is to be read: its target, what is promised of it, and the C preprocessor.

use std::path::{Path, PathBuf};
use std::process::Command;

use clap::ValueEnum;
use pipewright_targets::{Message, Settings};

use crate::failure::{Failure, say};
use crate::files;

/// The arguments that every command on assembly has.
#[derive(Debug, clap::Args)]
pub struct Reading {
    /// A name from `pipewright targets`, or the path of an .mdl file
    #[arg(short, long)]
    pub target: String,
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
    /// The C preprocessor for a .S file, such as "aarch64-linux-gnu-gcc -E" [default: $CPP, or else cpp]
    #[arg(long, value_name = "COMMAND")]
    cpp: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
enum Memory {
    /// Wherever one thread cannot tell the difference
    #[default]
    Relaxed,
    /// All but the function's own spills keep their order and their width
    Ordered,
}

impl Reading {
    /// The text of the file at `path`, and the settings for it.
    pub fn read(&self, path: &Path) -> Result<(Vec<u8>, Settings), Failure> {
        let mut settings = Settings::default();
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
        settings.path = Some(path.to_owned()).filter(|path| !files::is_standard(path));

        let text = files::read(path)?;
        let has_directive = text.split(|&byte| byte == b'\n').any(|line| line.trim_ascii_start().starts_with(b"#"));
        let is_for_cpp =
            path.extension().is_some_and(|extension| extension == "S") && (has_directive || !self.defines.is_empty());
        settings.is_preprocessed = settings.path.is_some() && (is_for_cpp || self.cpp.is_some());
        Ok((if settings.is_preprocessed { self.preprocess(path)? } else { text }, settings))
    }

    fn preprocess(&self, path: &Path) -> Result<Vec<u8>, Failure> {
        let given = self.cpp.clone().or_else(|| std::env::var("CPP").ok()).filter(|command| !command.trim().is_empty());
        if given.is_none() {
            say(format_args!(
                "{}: note: `cpp` defines none of the target's macros, such as `__ARM_ARCH`",
                path.display()
            ));
            say("  help: if the file tests any, name the target's own preprocessor with `--cpp`");
        }
        // The macros that describe this machine would mislead a file that is for another.
        let line = given.unwrap_or_else(|| "cpp -undef".to_owned());
        let mut words = line.split_whitespace();
        let mut command = Command::new(words.next().unwrap_or_default());
        command.args(words).args(["-x", "assembler-with-cpp"]).args(self.defines.iter().flat_map(|text| ["-D", text]));
        self.include_folders.iter().for_each(|folder| _ = command.arg("-I").arg(folder));
        let refuse = |cause: String| {
            Failure::Input(format!(
                "{}: error: `{line}` {cause}\n  help: name a C preprocessor with `--cpp`",
                path.display()
            ))
        };
        let outcome = command.arg(path).stderr(std::process::Stdio::inherit()).output();
        let output = outcome.map_err(|cause| refuse(format!("cannot be run: {cause}")))?;
        if output.status.success() { Ok(output.stdout) } else { Err(refuse("has failed".to_owned())) }
    }

    /// These arguments as the command takes them.
    pub fn words(&self) -> Vec<String> {
        let switches = [
            (self.no_alias, "--no-alias"),
            (matches!(self.memory, Memory::Ordered), "--memory ordered"),
            (self.secrets, "--secrets"),
        ];
        let mut words = vec![format!("--target {}", self.target)];
        words.extend(switches.into_iter().filter(|&(is_given, _)| is_given).map(|(_, word)| word.to_owned()));
        words.extend((!self.reserve.is_empty()).then(|| format!("--reserve {}", self.reserve.join(","))));
        words.extend(self.defines.iter().map(|text| format!("-D {text}")));
        words.extend(self.include_folders.iter().map(|folder| format!("-I {}", folder.display())));
        words.extend(self.cpp.iter().map(|command| format!("--cpp '{command}'")));
        words
    }
}

/// What messages call the file at `path`.
pub fn name(path: &Path) -> &Path {
    if files::is_standard(path) { Path::new("<stdin>") } else { path }
}

/// Prints `message`, which is about the file at `path` or one that it includes.
pub fn tell(path: &Path, message: &Message) {
    let file = message.file.as_deref().unwrap_or(name(path)).display();
    let line = message.line.map(|line| format!(":{line}")).unwrap_or_default();
    say(format_args!("{file}{line}: {}: {}", message.severity, message.text));
    if let Some(help) = &message.help {
        say(format_args!("  help: {help}"));
    }
}
