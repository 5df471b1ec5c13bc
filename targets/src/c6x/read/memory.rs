//! What is promised about accesses: `.no_mdep`, `.mdep`, `.volatile`, and that arguments do not overlap.

use pipewright::code::{Function, Inst, Part, Space};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::c6x::outline::Procedure;
use crate::c6x::{Context, error, select};
use crate::{Memory, Message};

/// The promises of one procedure.
#[derive(Default)]
pub(super) struct Promises<'c> {
    are_independent: bool,
    are_volatile: bool,
    /// The names that accesses have.
    names: FxHashSet<&'c str>,
    /// A number for each of them that an `.mdep` mentions. All other accesses share [`UNMENTIONED`].
    numbers: FxHashMap<&'c str, u32>,
    volatile: FxHashSet<&'c str>,
    /// The name of the access being read.
    pub current: Option<&'c str>,
}

const UNMENTIONED: u32 = 0;

/// `operands` without the `{name}` of its access, and that name.
pub(super) fn split_reference(operands: &str) -> (String, Option<&str>) {
    let braces = operands.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?)));
    braces.map_or((operands.to_owned(), None), |(before, (name, after))| {
        ([before, after].concat(), Some(name.trim_ascii()))
    })
}

impl<'c> Promises<'c> {
    pub fn of(
        context: &Context<'_>,
        procedure: &'c Procedure<'c>,
        function: &mut Function<'_>,
        messages: &mut Vec<Message>,
    ) -> Self {
        let mut promises = Self {
            are_independent: procedure.body.iter().any(|line| line.keyword() == ".no_mdep"),
            are_volatile: context.settings.memory == Memory::Ordered,
            names: procedure.body.iter().filter_map(|line| split_reference(&line.operands).1).collect(),
            ..Self::default()
        };
        for line in procedure.body {
            match (&*line.keyword(), &line.list()[..]) {
                (".mdep", &[earlier, later]) => promises.restore([earlier, later], function),
                (".mdep", _) => {
                    messages.push(line.at.place(error("`.mdep` takes the names of two accesses, the earlier first")));
                    continue;
                }
                (".volatile", names) => {
                    promises.are_volatile |=
                        names.is_empty() || names.iter().any(|name| !promises.names.contains(name));
                    promises.volatile.extend(names);
                }
                _ => continue,
            }
            for name in line.list().into_iter().filter(|name| !promises.names.contains(name)) {
                let cause = format!("no access of this procedure is called `{name}`, so any may be meant");
                let help = format!("name one after its address, as in `LDW *p{{{name}}}, x`, or take this line away");
                messages.push(line.at.warning(cause).with_help(help));
            }
        }
        promises
    }

    /// `.mdep earlier, later`. A name that no access has may be meant for any that the other `.mdep`s leave out.
    fn restore(&mut self, names: [&'c str; 2], function: &mut Function<'_>) {
        let [earlier, later] = names.map(|name| {
            // Without `.no_mdep` they all depend on each other anyway, so one number does for all.
            let next = if self.are_independent { self.numbers.len() as u32 + 1 } else { 1 };
            if self.names.contains(name) { *self.numbers.entry(name).or_insert(next) } else { UNMENTIONED }
        });
        let (earlier, later) = if self.are_independent { (earlier, later) } else { (1, 1) };
        for (first_stores, second_stores) in [(false, true), (true, false), (true, true)] {
            function.aliasing.restore(tag(earlier, first_stores), tag(later, second_stores));
        }
    }

    /// Says of the access of `inst`, if it has one, what it can overlap.
    pub fn apply(&self, inst: &mut Inst) {
        let Some(access) = &mut inst.memory else { return };
        let number = self.current.and_then(|name| self.numbers.get(name)).copied();
        if self.are_volatile || self.current.is_some_and(|name| self.volatile.contains(name)) {
            access.space = Space::Volatile;
        } else if self.are_independent || number.is_some() {
            access.space = Space::Independent(tag(number.unwrap_or(UNMENTIONED), access.is_store));
        }
    }
}

/// The tag of an access with `number`. The load and the store of an `.mdep` cannot share a packet, and the scheduler
/// sees to that if their tags differ.
fn tag(number: u32, is_store: bool) -> u32 {
    if number == UNMENTIONED { 0 } else { 2 * number + u32::from(is_store) }
}

/// Makes each access whose pointer can only have come from one of `arguments` an access to that argument's object.
///
/// A pointer is followed through copies, constant steps and address arithmetic, with no regard to the order of the
/// code. Anything else that writes it, such as a load or the sum of two variables, could make it point anywhere.
pub(super) fn separate_arguments(function: &mut Function<'_>, arguments: &[Part]) {
    let machine = function.machine;
    let mut derived: FxHashMap<Part, Vec<Part>> = FxHashMap::default();
    let mut pending: Vec<(Part, Space)> = arguments.iter().copied().zip((0..).map(Space::Object)).collect();
    for inst in function.insts() {
        for (position, written) in inst.operands.iter().enumerate().filter(|(_, operand)| operand.role.writes()) {
            let source = inst.result(position).and_then(|formula| {
                let stepped = || Some(inst.operands[usize::from(formula.as_sum(32)?.as_offset()?.0)].part);
                select::base(machine, inst).or_else(stepped)
            });
            match source {
                Some(source) => derived.entry(source).or_default().push(written.part),
                None => pending.extend(select::halves(written.part).map(|part| (part, Space::Any))),
            }
        }
    }
    let mut objects: FxHashMap<Part, Space> = FxHashMap::default();
    while let Some((part, object)) = pending.pop() {
        let joined = if objects.get(&part).is_none_or(|&known| known == object) { object } else { Space::Any };
        if objects.insert(part, joined) != Some(joined) {
            pending.extend(derived.get(&part).into_iter().flatten().map(|&next| (next, joined)));
        }
    }
    for inst in function.blocks.iter_mut().flat_map(|block| &mut block.insts) {
        let object = select::base(machine, inst).and_then(|base| objects.get(&base));
        if let Some((access, &object)) = inst.memory.as_mut().filter(|access| access.space == Space::Any).zip(object) {
            access.space = object;
        }
    }
}
