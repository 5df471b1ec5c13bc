//! From the declarations of a `cpu` to its [`Machine`].

mod alternatives;
mod classes;
mod forms;
pub mod patterns;
mod ports;
mod rules;
mod timing;

use rustc_hash::{FxHashMap, FxHashSet};

use self::alternatives::Options;
use self::classes::Classes;
use self::forms::Forms;
use self::ports::Ports;
use self::rules::Rules;
use self::timing::Verdict;
use super::diagnostic::{Outcome, Problem, Reported};
use super::expand::{self, Mnemonic};
use super::resolve::{InsnId, Scope};
use super::syntax::ast::BlockKind;
use crate::{Automata, ClassId, Constraint, FormId, Isa, Machine, Side};

/// A machine without its automata, and what its expectations need to know of how it was made.
pub struct Lowered {
    pub machine: Machine,
    /// By [`ClassId`], the `insn` or `class` that it was made for, and the operands that a `class` declares.
    pub origins: Vec<(InsnId, Vec<String>)>,
    /// The names of the instructions that are at fault.
    pub faulty: Vec<String>,
    pub faulty_mnemonics: FxHashSet<String>,
    /// Whether a mistake may have changed the timing of the others too.
    pub is_doubtful: bool,
    pub patterns: patterns::Verdicts,
}

struct Lowering<'s, 'a> {
    scope: &'s Scope<'a>,
    constraints: Vec<Constraint>,
    rules: Rules<'a>,
    ports: Ports,
    options: Options,
    classes: Classes<'a>,
    forms: Forms,
    /// The instructions with a form that no `use` applies to, each with a description of that form.
    untimed: Vec<(InsnId, String)>,
}

pub fn lower(scope: &Scope<'_>) -> Outcome<Lowered> {
    let mnemonics: Vec<_> = scope.insns.iter().map(|insn| expand::mnemonics(scope, insn)).collect();
    let (reporter, errors) = (scope.reporter, scope.reporter.errors());
    let (constraints, rules) = (scope.constraints(), Rules::new(scope)?);
    let mut is_doubtful = scope.is_doubtful || reporter.errors() > errors;
    let (ports, options, classes, forms, untimed) = Default::default();
    let mut lowering = Lowering { scope, constraints, rules, ports, options, classes, forms, untimed };

    let (mut faulty, mut faulty_mnemonics) = (Vec::new(), FxHashSet::default());
    for (insn, mnemonics) in mnemonics.iter().enumerate() {
        let mnemonics = mnemonics.as_deref().map_err(|&reported| reported);
        if mnemonics.and_then(|mnemonics| lowering.insn(insn, mnemonics)).is_err() {
            lowering.rules.excuse(insn);
            faulty.push(scope.insns[insn].name.value.clone());
            faulty_mnemonics.extend(mnemonics.into_iter().flatten().map(|mnemonic| mnemonic.text.clone()));
            is_doubtful |= mnemonics.is_err();
        }
        if scope.budget.is_spent() || lowering.classes.is_full() || lowering.forms.is_full() {
            return Err(Reported);
        }
    }

    lowering.classes.limit_tests(scope, &lowering.constraints)?;
    lowering.report_untimed();
    let errors = reporter.errors();
    lowering.rules.report_unmatched(scope);
    if !is_doubtful && faulty.is_empty() {
        lowering.classes.report_dead(scope, &lowering.constraints)?;
    }
    is_doubtful |= reporter.errors() > errors;
    let is_complete = lowering.options.report_unchosen(scope) == 0 && !is_doubtful && faulty.is_empty();
    lowering.classes.report_unused_units(scope, is_complete);
    let origins = lowering.classes.origins();
    let patterns = patterns::judge(scope, &mnemonics);
    Ok(Lowered { machine: lowering.finish()?, origins, faulty, faulty_mnemonics, is_doubtful, patterns })
}

impl<'a> Lowering<'_, 'a> {
    fn insn(&mut self, insn: InsnId, mnemonics: &'a [Mnemonic<'a>]) -> Outcome<()> {
        let (scope, written) = (self.scope, self.scope.insns[insn]);
        let sides = scope.sides.instances(written.side.as_ref())?;
        // Mnemonics with the same attributes share their forms, unless some expression tells them apart.
        let mut shared: FxHashMap<_, Vec<FormId>> = FxHashMap::default();
        let mut drafts = 0;
        for mnemonic in mnemonics {
            let mut forms = Vec::new();
            if let Some(known) = shared.get(&mnemonic.attributes) {
                forms.clone_from(known);
            } else {
                scope.saw_mnemonic.set(false);
                for &side in &sides {
                    drafts += self.expand(insn, mnemonic, side, &mut forms)?;
                }
                if !scope.saw_mnemonic.get() {
                    shared.insert(&mnemonic.attributes, forms.clone());
                }
            }
            if !written.is_class() {
                self.forms.enter(scope, mnemonic, &forms)?;
            }
        }
        if drafts == 0 {
            let problem = Problem::error(written.name.span, format!("`{}` has no form", written.name.value));
            return Err(scope.reporter.report(problem.label("conditions drop every case of its templates")));
        }
        Ok(())
    }

    /// Adds the forms of one mnemonic on one side to `forms`. Returns how many there are, unsupported ones included.
    fn expand(
        &mut self,
        insn: InsnId,
        mnemonic: &'a Mnemonic<'a>,
        side: Option<Side>,
        forms: &mut Vec<FormId>,
    ) -> Outcome<usize> {
        let scope = self.scope;
        let mut drafts = expand::drafts(scope, insn, mnemonic, side)?;
        for draft in &mut drafts {
            let effects = draft.apply_effects(scope)?;
            match self.time(&draft.env(scope))? {
                Verdict::Unsupported => self.rules.excuse(insn),
                Verdict::Timed(timed) => {
                    let class = self.classes.intern(scope, draft, timed)?;
                    if !scope.insns[insn].is_class() {
                        forms.push(self.form(draft, effects, class)?);
                    }
                }
            }
        }
        Ok(drafts.len())
    }

    fn finish(self) -> Outcome<Machine> {
        let Self { scope, constraints, rules, ports, classes, forms, .. } = self;
        let (cpu, settings) = (scope.lineage.cpu, &scope.settings);
        let isas = scope.lineage.blocks.iter().rev().filter(|block| block.kind == BlockKind::Isa);
        let guards = settings.guards.and_then(|name| scope.registers.class(&name.value).ok());
        let mut registers = scope.registers.table();
        registers.keep_names_apart(forms.operand_classes());
        let (mnemonics, forms) = forms.finish();
        let idioms = classes.idioms().into();
        let (classes, bypasses) = classes.finish(scope, &rules)?;
        Ok(Machine {
            name: cpu.name.value.clone().into(),
            doc: cpu.doc.clone().into(),
            pipeline: settings.pipeline,
            issue_width: settings.issue_width,
            sides: scope.sides.count() as u8,
            word_bits: settings.word_bits.unwrap_or(scope.registers.first_width.map_or(64, |bits| bits.min(64) as u8)),
            read_limit: settings.read_limit,
            loop_buffer: settings.loop_buffer,
            units: scope.units.table.clone().into(),
            constraints: constraints.into(),
            classes: classes.into(),
            ports: ports.finish(),
            bypasses: bypasses.into(),
            idioms,
            registers,
            isa: Isa {
                families: isas.map(|isa| isa.name.value.clone().into()).collect(),
                mnemonics,
                forms,
                guards,
                marks: settings.marks.clone().into(),
                abi: scope.registers.abi.clone(),
                idioms: Vec::new().into(),
                banks: settings.banks,
            },
            automata: Automata::default(),
        })
    }
}

/// The positions of `items`, as class numbers.
fn numbered<T>(items: impl IntoIterator<Item = T>) -> impl Iterator<Item = (ClassId, T)> {
    (0..).map(ClassId).zip(items)
}
