//! Builds an instruction, one fact at a time.

use pipewright_mdl::{ClassId, Direction, Formula, Operator, PortId, Usage};
use smallvec::SmallVec;

use super::*;

impl Inst {
    /// An instruction of `class` with no operands yet.
    pub fn new(class: impl Into<ClassId>) -> Self {
        Self {
            class: class.into(),
            operands: SmallVec::new(),
            guard: None,
            results: Vec::new(),
            memory: None,
            flow: Flow::Continue,
            sets_status: false,
            is_unique: false,
            difference: None,
            is_if_unequal: false,
            origin: Origin::Added(Reason::Copy),
            variants: None,
            variant: 0,
            cycle: 0,
            alternative: 0,
            stage: 0,
            is_masked: false,
            probability: None,
            is_fatal: false,
        }
    }

    /// Adds an operand that is the whole of `value`.
    pub fn with(mut self, role: Role, value: Value) -> Self {
        self.operands.push(Operand::new(Part { value, lane: 0, lanes: 0 }, role));
        self
    }

    /// Adds an operand that it reads.
    pub fn read(self, value: Value) -> Self {
        self.with(Role::Read, value)
    }

    /// Adds an operand that it reads for each of `values`.
    pub fn reads(self, values: impl IntoIterator<Item = Value>) -> Self {
        values.into_iter().fold(self, Self::read)
    }

    /// Adds an operand that it writes.
    pub fn write(self, value: Value) -> Self {
        let role = if self.guard.is_some() { Role::Merge } else { Role::Write };
        self.with(role, value)
    }

    /// Adds an operand that it reads and writes in one register.
    pub fn modify(self, value: Value) -> Self {
        self.with(Role::Modify, value)
    }

    /// Gives the last operand the timing that the description states for `port`.
    ///
    /// Without a name, an operand is matched with those of the class's instructions: by whether it is read or written,
    /// whether it is in the address, its registers, and last its position. That gives it their timing and their register
    /// class. If it could be any of several operands with different timing, the schedule allows for each.
    pub fn named(mut self, port: impl Into<PortId>) -> Self {
        if let Some(operand) = self.operands.last_mut() {
            operand.port = port.into();
        }
        self
    }

    /// Adds `to` and `from` as operands, and says that it is `to = from`. It is removed if they can share a register.
    pub fn copies(self, to: Value, from: Value) -> Self {
        let first = self.next_position();
        self.write(to).read(from).computes(first, Formula::operand(first.saturating_add(1)))
    }

    /// Adds `to` and `from` as operands, and says that it is `to = from + number`.
    pub fn adds(self, to: Value, from: Value, number: i64) -> Self {
        let first = self.next_position();
        self.write(to).read(from).computes(first, Formula::operand(first.saturating_add(1)).plus(number))
    }

    /// Adds `to` as an operand, and says that it is `to = number`.
    pub fn sets(self, to: Value, number: i64) -> Self {
        let first = self.next_position();
        self.write(to).computes(first, Formula::constant(number))
    }

    /// Adds `to`, `left` and `right` as operands, and says that it is `to = left operator right`.
    pub fn applies(self, to: Value, left: Value, operator: Operator, right: Value) -> Self {
        let first = self.next_position();
        let operand = |distance: u8| Formula::operand(first.saturating_add(distance));
        self.write(to).reads([left, right]).computes(first, operand(1).apply(operator, operand(2)))
    }

    /// Says that the operand at `position` is written with `formula`.
    pub fn computes(mut self, position: u8, formula: Formula) -> Self {
        self.results.push((position, formula));
        self
    }

    /// Adds `base` as an operand, and says that it loads `bytes` bytes from `base + offset`, which may be anywhere.
    pub fn loads_from(self, base: Value, offset: i64, bytes: u16) -> Self {
        let address = Formula::operand(self.next_position()).plus(offset);
        self.read(base).loads(address, bytes, Space::Any)
    }

    /// Adds `base` as an operand, and says that it stores `bytes` bytes to `base + offset`, which may be anywhere.
    pub fn stores_to(self, base: Value, offset: i64, bytes: u16) -> Self {
        let address = Formula::operand(self.next_position()).plus(offset);
        self.read(base).stores(address, bytes, Space::Any)
    }

    /// Promises that the load or the store that it has been given lies in `space`.
    pub fn within(mut self, space: Space) -> Self {
        self.memory.iter_mut().for_each(|access| access.space = space);
        self
    }

    /// Says that it loads `bytes` bytes from `address`.
    pub fn loads(self, address: Formula, bytes: u16, space: Space) -> Self {
        Self { memory: Some(Access { is_store: false, address: Some(address), bytes, space }), ..self }
    }

    /// Says that it stores `bytes` bytes to `address`.
    pub fn stores(self, address: Formula, bytes: u16, space: Space) -> Self {
        Self { memory: Some(Access { is_store: true, address: Some(address), bytes, space }), ..self }
    }

    /// Makes it a branch to `target`.
    pub fn branches(self, target: BlockId) -> Self {
        Self { flow: Flow::Branch { target, condition: None }, ..self }
    }

    /// Says how likely a conditional branch or return is to be taken, from 0 to 1. Without this it is guessed from the
    /// shape of the code. It decides only where time is saved and where it is spent, never what the code does.
    pub fn taken(self, probability: f32) -> Self {
        Self { probability: (!probability.is_nan()).then(|| probability.clamp(0.0, 1.0)), ..self }
    }

    /// Says that it is a call such as `abort`, so that the paths to it hardly ever run. This too is only a hint.
    pub fn never_returns(self) -> Self {
        Self { is_fatal: true, ..self }
    }

    /// Makes it run only if `predicate` is not zero.
    pub fn when(self, predicate: Value) -> Self {
        self.guarded(Guard { test: Test::NonZero, negated: false }).with(Role::Guard, predicate)
    }

    /// Makes it run only if `predicate` is zero.
    pub fn unless(self, predicate: Value) -> Self {
        self.guarded(Guard { test: Test::NonZero, negated: true }).with(Role::Guard, predicate)
    }

    /// Puts it under `guard`, whose operands the caller adds. What it writes now keeps its old value otherwise.
    pub fn guarded(mut self, guard: Guard) -> Self {
        self.operands.iter_mut().filter(|operand| operand.role == Role::Write).for_each(|out| out.role = Role::Merge);
        Self { guard: Some(guard), ..self }
    }

    /// Gives its operands the names and the register classes that they have in its class, unless it has variants. If
    /// they can be matched in several ways, those become its variants.
    pub(crate) fn bind_operands(&mut self, function: &Function<'_>) {
        // The unnamed operands of a call or a return are what it hands over.
        let is_open = self.variants.is_none() && !matches!(self.flow, Flow::Call(_) | Flow::Return);
        let usages: Option<Vec<Usage>> = (0..self.operands.len()).map(|at| self.usage(function, at)).collect();
        let machine = function.machine;
        let Some(usages) = usages.filter(|_| is_open && self.class.index() < machine.classes.len()) else { return };
        let mut ways = machine.bindings(self.class, &usages);
        for (position, operand) in self.operands.iter_mut().enumerate() {
            let is_predicate = operand.role == Role::Guard && self.guard.is_some_and(|it| it.test == Test::NonZero);
            let guards = machine.isa.guards.filter(|_| is_predicate && !machine.isa.forms.is_empty());
            for way in &mut ways {
                way[position].1 = operand.class.or(guards).or(way[position].1);
            }
            (operand.port, operand.class) = ways[0][position];
        }
        if ways.len() > 1 {
            self.variants = Some(ways.into_iter().map(|way| Variant::new(self.class, way)).collect());
        }
    }

    /// What it says of the operand at `position`; `None` if that is no value of `function`.
    fn usage(&self, function: &Function<'_>, position: usize) -> Option<Usage> {
        let Operand { part, role, port, .. } = self.operands[position];
        let value = function.values.get(part.value)?;
        let class = function.machine.registers.classes.get(value.class.index())?;
        let starts = value.register.map_or(class.starts, |first| [first].into_iter().collect());
        let mut address = self.memory.iter().flat_map(|access| &access.address).flat_map(Formula::operands);
        Some(Usage {
            direction: match role {
                Role::Read | Role::Guard => Direction::In,
                Role::Modify => Direction::InOut,
                Role::Write | Role::Merge | Role::Clobber => Direction::Out,
            },
            port,
            lanes: part.lanes,
            starts: starts.iter().map(|first| first.plus(part.lane)).collect(),
            is_address: address.any(|operand| usize::from(operand) == position)
                || (self.memory.is_some() && self.result(position).is_some()),
        })
    }

    /// The position that the next operand gets. An instruction with too many is refused when it is scheduled.
    fn next_position(&self) -> u8 {
        self.operands.len().try_into().unwrap_or(u8::MAX)
    }
}
