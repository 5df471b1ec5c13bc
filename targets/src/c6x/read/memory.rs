//! What is promised about accesses: `.no_mdep`, `.mdep`, `.volatile`, and that arguments do not overlap.

use pipewright::code::{Function, Inst, Part, Space};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Message;
use crate::c6x::outline::Procedure;
use crate::c6x::text::Line;
use crate::c6x::{error, select};

/// The promises of one procedure.
#[derive(Default)]
pub(super) struct Promises<'c> {
    are_independent: bool,
    are_volatile: bool,
    /// A number for each name of an access. Those without a name share 0.
    tags: FxHashMap<&'c str, u32>,
    volatile: FxHashSet<&'c str>,
    /// The name of the access being read.
    pub current: Option<&'c str>,
}

/// `operands` without the `{name}` of its access, and that name.
pub(super) fn split_reference(operands: &str) -> (String, Option<&str>) {
    let braces = operands.split_once('{').and_then(|(before, rest)| Some((before, rest.split_once('}')?)));
    braces.map_or((operands.to_owned(), None), |(before, (name, after))| {
        ([before, after].concat(), Some(name.trim_ascii()))
    })
}

impl<'c> Promises<'c> {
    pub fn of(procedure: &'c Procedure<'c>, function: &mut Function<'_>, messages: &mut Vec<Message>) -> Self {
        let names = procedure.body.iter().filter_map(|line| split_reference(&line.operands).1);
        let mut promises = Self { tags: names.zip(1..).collect(), ..Self::default() };
        for line in procedure.body {
            messages.extend(promises.directive(line, function).err().map(|message| line.at.place(message)));
        }
        promises
    }

    fn directive(&mut self, line: &'c Line, function: &mut Function<'_>) -> Result<(), Message> {
        let tag = |name: &str| {
            self.tags.get(name).copied().ok_or_else(|| {
                error(format!("no access of this procedure is called `{name}`"))
                    .with_help(format!("name one after its address: `LDW *p{{{name}}}, x`"))
            })
        };
        match (&*line.keyword(), &line.list()[..]) {
            (".no_mdep", _) => self.are_independent = true,
            (".mdep", [earlier, later]) => function.aliasing.restore(tag(earlier)?, tag(later)?),
            (".mdep", _) => return Err(error("`.mdep` takes the names of two accesses, the earlier first")),
            (".volatile", []) => self.are_volatile = true,
            (".volatile", names) => {
                names.iter().try_for_each(|name| tag(name).map(drop))?;
                self.volatile.extend(names);
            }
            _ => {}
        }
        Ok(())
    }

    /// Says of the access of `inst`, if it has one, what it can overlap.
    pub fn apply(&self, inst: &mut Inst) {
        let Some(access) = &mut inst.memory else { return };
        if self.are_volatile || self.current.is_some_and(|name| self.volatile.contains(name)) {
            access.space = Space::Volatile;
        } else if self.are_independent {
            access.space = Space::Independent(self.current.and_then(|name| self.tags.get(name)).copied().unwrap_or(0));
        }
    }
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
