//! The settings of a `cpu`: the last block that makes one decides it.

use std::mem::discriminant;

use rustc_hash::FxHashMap;

use super::{Lineage, within};
use crate::compile::diagnostic::{Problem, Reporter, some_of};
use crate::compile::limits::MAX_CYCLES;
use crate::compile::syntax::ast::{Item, Name};
use crate::{LoopBuffer, Mark, MemoryBanks, Pipeline, Text};

pub struct Settings<'a> {
    pub pipeline: Pipeline,
    pub issue_width: u8,
    pub word_bits: Option<u8>,
    pub read_limit: Option<u8>,
    pub loop_buffer: Option<LoopBuffer>,
    pub guards: Option<&'a Name>,
    pub marks: Vec<(Mark, Text)>,
    pub banks: Option<MemoryBanks>,
    allowed: Vec<Allowance>,
}

/// What `allow` accepts.
#[derive(Clone, Copy, PartialEq)]
pub enum Allowance {
    UnusedUnits,
    DeadAlternatives,
    DeadClasses,
    DeadBypasses,
}

const ALLOWANCES: [(&str, Allowance); 4] = [
    ("unused_units", Allowance::UnusedUnits),
    ("dead_alternatives", Allowance::DeadAlternatives),
    ("dead_classes", Allowance::DeadClasses),
    ("dead_bypasses", Allowance::DeadBypasses),
];

const MARKS: [(&str, Mark); 10] = [
    ("comment", Mark::Comment),
    ("separator", Mark::Separator),
    ("parallel", Mark::Parallel),
    ("packet_start", Mark::PacketStart),
    ("packet_end", Mark::PacketEnd),
    ("nop", Mark::Nop),
    ("header", Mark::Header),
    ("immediate", Mark::Immediate),
    ("llvm", Mark::Llvm),
    ("conditions", Mark::Conditions),
];

impl<'a> Settings<'a> {
    pub fn new(lineage: &Lineage<'a>, reporter: &Reporter) -> Self {
        let mut settings = Self {
            pipeline: Pipeline::Interlocked,
            issue_width: u8::MAX,
            word_bits: None,
            read_limit: None,
            loop_buffer: None,
            guards: None,
            marks: Vec::new(),
            banks: None,
            allowed: Vec::new(),
        };
        let byte = |number, most, what| within(number, 1..=most, what, reporter).ok().map(|number| number as u8);
        let cycles = |number, what| within(number, 1..=MAX_CYCLES, what, reporter).unwrap_or(1) as u16;
        let mut made = FxHashMap::default();
        for (block, item) in lineage.items() {
            match &item.value {
                Item::Pipeline(pipeline) => settings.pipeline = *pipeline,
                Item::Issue(width) => settings.issue_width = byte(width, 255, "the issue width").unwrap_or(1),
                Item::Word(bits) => settings.word_bits = byte(bits, 64, "the bits of a word"),
                Item::ReadLimit(limit) => settings.read_limit = byte(limit, 255, "the read limit"),
                Item::Guards(class) => settings.guards = Some(class),
                Item::LoopBuffer { interval, length, test, has_masks } => {
                    let (max_interval, max_length) = (cycles(interval, "the interval"), cycles(length, "the length"));
                    let test_lead = test.as_ref().map(|lead| cycles(lead, "the lead of the test"));
                    settings.loop_buffer =
                        Some(LoopBuffer { max_interval, max_length, test_lead, has_masks: *has_masks });
                }
                Item::MemoryBanks { count, bytes } => {
                    let both = byte(count, 64, "the number of banks").zip(byte(bytes, 128, "the bytes of a bank"));
                    settings.banks = both.map(|(count, bytes)| MemoryBanks { count, bytes });
                }
                // The last one holds, and `RegisterFile` works it out.
                Item::Abi(_) => {}
                Item::Allow(names) => {
                    settings
                        .allowed
                        .extend(names.iter().filter_map(|name| choose(name, &ALLOWANCES, "allowance", reporter)));
                    continue;
                }
                Item::Assembly(marks) => {
                    marks.iter().for_each(|(name, text)| settings.mark(name, text, reporter));
                    continue;
                }
                _ => continue,
            }
            if let Some(first) = made.insert((block, discriminant(&item.value)), item.span) {
                reporter
                    .report(Problem::error(item.span, "this setting is made twice").related(first, "first made here"));
            }
        }
        settings
    }

    fn mark(&mut self, name: &Name, text: &Name, reporter: &Reporter) {
        let Some(mark) = choose(name, &MARKS, "mark", reporter) else { return };
        let spelling = text.value.trim_ascii();
        if spelling.is_empty() || !spelling.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ') {
            reporter.error(text.span, "a mark is one line of ASCII text, and not blank");
        } else if spelling.contains('"') {
            let problem = Problem::error(text.span, "a mark cannot hold a quote");
            reporter.report(problem.help("write `\\{` and `\\}` for the braces themselves"));
        }
        self.marks.retain(|&(own, _)| own != mark);
        self.marks.push((mark, spelling.to_owned().into()));
    }

    pub fn allows(&self, allowance: Allowance) -> bool {
        self.allowed.contains(&allowance)
    }
}

/// What `name` means, among a few `words` of the language. `what` names their kind for the error.
pub fn choose<T: Copy>(name: &Name, words: &[(&str, T)], what: &str, reporter: &Reporter) -> Option<T> {
    let found = words.iter().find(|(word, _)| *word == name.value);
    if found.is_none() {
        let known = || words.iter().map(|&(word, _)| word);
        let problem = Problem::error(name.span, format!("unknown {what} `{}`", name.value));
        reporter.report(problem.suggest(&name.value, known()).note(format!("there are {}", some_of(known()))));
    }
    found.map(|&(_, meaning)| meaning)
}
