//! The instructions that issue in the current cycle, and whether one more can join them.

use std::cell::Cell;

use index_vec::IndexVec;
use pipewright_mdl::{Adjustment, ClassId, Machine, Occupancy, RegClassId};
use smallvec::SmallVec;

use crate::code::{Function, Inst, Operand};
use crate::graph::{Bookings, Graph, Node, State};
use crate::machine::reservations::{PortRead, Sparse, Table, last_held, port_cycles};
use crate::machine::variants::Encoding;

/// What it takes for an instruction to join the packet: other encodings, for itself and for one member.
#[derive(Clone, Copy, Default)]
pub(super) struct Admission {
    newcomer: Option<ClassId>,
    member: Option<(Node, ClassId)>,
}

/// The state of the machine's units and register ports.
pub(super) struct Packet<'a> {
    graph: &'a Graph<'a>,
    machine: &'a Machine,
    /// The class that each instruction has now.
    classes: IndexVec<Node, ClassId>,
    /// For each instruction, the encodings among which it may change; empty if no instruction has a choice.
    encodings: IndexVec<Node, SmallVec<[Encoding; 4]>>,
    members: SmallVec<[Node; 8]>,
    /// The units before the first member.
    opening: Occupancy,
    occupancy: Occupancy,
    /// The classes last put to the automata in this state, with the answers. Most that are ready share a few.
    answers: [Cell<Option<(ClassId, bool)>>; 8],
    /// The read ports, of which the automata know nothing, and the cycle that the packet has in that table.
    ports: Table<'a, Sparse>,
    cycle: i32,
    /// The cycles until the last in-order [write-back](pipewright_mdl::Class::writeback). No later one may overtake it.
    writeback: u16,
    /// The entry state, if there is one, and what is booked beside it. Its units are named, which an automaton cannot
    /// be told, so then the table decides.
    entry: Option<(&'a State<'a>, Bookings<'a>)>,
    /// In that case, the instructions so far, with their cycles and units.
    pub(super) issued: Vec<Inst>,
}

impl<'a> Packet<'a> {
    pub(super) fn new(graph: &'a Graph<'a>) -> Self {
        let (function, machine) = (graph.function(), graph.function().machine);
        let classes = graph.nodes().map(|node| graph.inst(node).class).collect();
        let mut encodings = IndexVec::new();
        if graph.nodes().any(|node| graph.inst(node).variants().len() > 1) && !has_fixed_bypass(machine) {
            encodings.extend(graph.nodes().map(|node| interchangeable(function, graph.inst(node))));
        }
        let (opening, occupancy) = (machine.automata.idle(), machine.automata.idle());
        let (members, answers, cycle) = Default::default();
        Self {
            graph,
            machine,
            classes,
            encodings,
            members,
            opening,
            occupancy,
            answers,
            ports: Table::sparse(machine),
            cycle,
            writeback: 0,
            entry: None,
            issued: Vec::new(),
        }
    }

    /// Makes every instruction keep the variant that it has.
    pub(super) fn keep_variants(&mut self) {
        self.encodings.clear();
    }

    /// Makes the pipeline start in the state `entry`.
    pub(super) fn start_from(&mut self, entry: &'a State<'a>) {
        self.entry = Some((entry, Bookings::new(self.graph.function(), entry)));
    }

    /// Goes to cycle 0, with nothing issued.
    pub(super) fn reset(&mut self) {
        self.occupancy = self.machine.automata.idle();
        (self.ports, self.cycle, self.writeback) = (Table::sparse(self.machine), -1, 0);
        if let Some((entry, _)) = self.entry {
            self.start_from(entry);
            self.issued.clear();
        }
        self.advance();
    }

    /// Moves to the next cycle.
    pub(super) fn advance(&mut self) {
        self.machine.automata.advance(&mut self.occupancy);
        if !self.encodings.is_empty() {
            self.opening.clone_from(&self.occupancy);
        }
        self.answers = Default::default();
        self.members.clear();
        self.cycle = self.cycle.wrapping_add(1);
        self.writeback = self.writeback.saturating_sub(1);
    }

    #[inline]
    pub(super) fn free_slots(&self) -> usize {
        usize::from(self.machine.issue_width.max(1)).saturating_sub(self.members.len())
    }

    #[inline]
    pub(super) fn occupancy(&self) -> &Occupancy {
        &self.occupancy
    }

    #[inline]
    pub(super) fn class(&self, node: Node, admission: Admission) -> ClassId {
        admission.newcomer.unwrap_or(self.classes[node])
    }

    /// How `node` can join, if it can.
    #[inline(always)]
    pub(super) fn admit(&self, node: Node) -> Option<Admission> {
        if let Some((_, bookings)) = &self.entry {
            return bookings.free_alternative(self.graph.inst(node), self.cycle).map(|_| Admission::default());
        }
        if self.machine.read_limit.is_some() && !self.reads_fit(node) {
            return None;
        }
        let class = self.classes[node];
        if self.writeback > 0 && self.machine[class].writeback.is_some_and(|(first, _)| first < self.writeback) {
            return None;
        }
        let answer = &self.answers[class.index() % self.answers.len()];
        if answer.get().filter(|known| known.0 == class).map_or_else(|| self.ask(class, answer), |known| known.1) {
            return Some(Admission::default());
        }
        if self.encodings.is_empty() { None } else { self.admit_by_encoding(node) }
    }

    #[inline(never)]
    fn ask(&self, class: ClassId, answer: &Cell<Option<(ClassId, bool)>>) -> bool {
        let accepts = self.machine.automata.accepts(&self.occupancy, class);
        answer.set(Some((class, accepts)));
        accepts
    }

    /// How `node` can join by changing its encoding, or failing that, by changing that of one member too.
    #[inline(never)]
    fn admit_by_encoding(&self, node: Node) -> Option<Admission> {
        let fitting = |occupancy: &Occupancy| {
            let mut classes = self.encodings[node].iter().map(|encoding| encoding.class).chain([self.classes[node]]);
            classes.find(|&class| self.machine.automata.accepts(occupancy, class))
        };
        if let Some(class) = fitting(&self.occupancy) {
            return Some(Admission { newcomer: Some(class), member: None });
        }
        let changes = self
            .members
            .iter()
            .flat_map(|&member| self.encodings[member].iter().map(move |encoding| (member, encoding.class)));
        changes.filter(|&(member, class)| class != self.classes[member]).find_map(|change| {
            Some(Admission { newcomer: Some(fitting(&self.replay(change)?)?), member: Some(change) })
        })
    }

    /// The units that the members would hold if one of them had another class.
    fn replay(&self, (changed, class): (Node, ClassId)) -> Option<Occupancy> {
        let mut occupancy = self.opening.clone();
        let mut classes = self.members.iter().map(|&node| if node == changed { class } else { self.classes[node] });
        classes.all(|class| self.machine.automata.issue(&mut occupancy, class)).then_some(occupancy)
    }

    /// Adds `node`. If the automata refuse it, it takes a slot and no unit.
    #[inline]
    pub(super) fn issue(&mut self, node: Node, admission: Admission) {
        if let Some((change, occupancy)) = admission.member.and_then(|change| Some((change, self.replay(change)?))) {
            (self.classes[change.0], self.occupancy) = (change.1, occupancy);
        }
        self.classes[node] = self.class(node, admission);
        self.machine.automata.issue(&mut self.occupancy, self.classes[node]);
        self.writeback = self.machine[self.classes[node]].writeback.map_or(self.writeback, |(_, last)| last);
        if let Some((_, bookings)) = &mut self.entry {
            let mut inst = Inst { cycle: self.cycle as u32, ..self.graph.inst(node).clone() };
            inst.alternative = bookings.free_alternative(&inst, self.cycle).unwrap_or(inst.alternative);
            bookings.book(&inst, self.cycle);
            self.issued.push(inst);
        }
        self.members.push(node);
        self.answers = Default::default();
        if self.machine.read_limit.is_some() {
            self.ports.book_reads(self.cycle, reads(self.graph, node));
        }
    }

    #[inline(never)]
    fn reads_fit(&self, node: Node) -> bool {
        self.ports.reads_fit(self.cycle, reads(self.graph, node))
    }

    /// The instructions that changed class, each with its new variant.
    pub(super) fn changed_variants(&self) -> Vec<(Node, usize)> {
        let changed = |(node, encodings): (Node, &SmallVec<[Encoding; 4]>)| {
            let class = Some(self.classes[node]).filter(|&class| class != self.graph.inst(node).class)?;
            Some((node, encodings.iter().find(|encoding| encoding.class == class)?.variant))
        };
        self.encodings.iter_enumerated().filter_map(changed).collect()
    }
}

/// The reads of `node`, by the graph's places.
fn reads<'a>(graph: &'a Graph<'a>, node: Node) -> impl Iterator<Item = PortRead> + Clone {
    let inst = graph.inst(node);
    let class = &graph.function().machine[inst.class];
    graph.places().operands(graph.position(node), inst).flat_map(move |(operand, places)| {
        let cycles = port_cycles(&inst.flow, operand.role, class.timing(operand.port));
        cycles.flat_map(move |cycle| places.clone().map(move |place| (cycle, place)))
    })
}

/// Whether a change of class could lengthen a latency that the hardware does not wait for.
fn has_fixed_bypass(machine: &Machine) -> bool {
    machine.is_exposed() && machine.bypasses.iter().any(|bypass| matches!(bypass.latency, Adjustment::Fixed(_)))
}

/// One variant of each class that fits the registers of `inst` and leaves its dependences as they are.
fn interchangeable(function: &Function<'_>, inst: &Inst) -> SmallVec<[Encoding; 4]> {
    let machine = function.machine;
    let fits = |operand: &Operand, class: RegClassId| match function.register(operand.part) {
        Some(register) => machine[class].starts.contains(register.first),
        None => operand.class == Some(class),
    };
    let is_alike = |encoding: Encoding| {
        let (old, new) = (&machine[inst.class], &machine[encoding.class]);
        let operands_agree = inst.operands.iter().enumerate().all(|(position, operand)| {
            let (port, class) = encoding.operand(inst, position);
            class.is_none_or(|class| fits(operand, class)) && old.timing(operand.port) == new.timing(port)
        });
        operands_agree && old.delay_slots == new.delay_slots && last_held(new) <= last_held(old)
    };
    let mut encodings: SmallVec<[Encoding; 4]> = smallvec::smallvec![Encoding::of(inst)];
    for encoding in Encoding::all(inst) {
        if encodings.iter().all(|known| known.class != encoding.class) && is_alike(encoding) {
            encodings.push(encoding);
        }
    }
    encodings
}
