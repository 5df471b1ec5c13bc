//! The live ranges of one block: each from a write, or the block's start, to its last reader in whatever order.

use index_vec::IndexVec;

use super::sets::{Counts, Membership, Sets};
use crate::analysis::LiveSet;
use crate::code::Part;
use crate::graph::{Graph, Node};
use crate::lists::Lists;

index_vec::define_index_type! {
    /// A live range that ends within its block.
    pub(crate) struct RangeId = u32;
}

/// What each instruction of a block does to pressure. Dependences keep this true in any order.
#[derive(Debug)]
pub(crate) struct Ranges {
    /// The number of sets.
    pub(crate) sets: usize,
    /// The pressure at the block's start, with the values that only pass through.
    pub(crate) initial: Counts,
    /// The part of that which the block reads.
    pub(crate) needed: Counts,
    /// What each instruction writes that is read later.
    pub(crate) born: IndexVec<Node, Counts>,
    /// The sets that each range counts in, and its lanes.
    weights: IndexVec<RangeId, (Membership, i32)>,
    /// By range.
    readers: Lists<Node>,
    /// By node.
    inputs: Lists<RangeId>,
}

/// One lane's contents, from one write to the next.
struct Span {
    /// `None` for what the lane holds at the block's start.
    writer: Option<Node>,
    lane: Part,
    is_overwritten: bool,
    last_reader: Option<Node>,
    /// The range that it is the first lane of.
    range: Option<RangeId>,
}

impl Ranges {
    pub(crate) fn of(graph: &Graph<'_>, sets: &Sets, live_out: LiveSet<'_>) -> Self {
        let membership = |lane: Part| match graph.function().register(lane) {
            Some(register) => sets.of_unit(register.first),
            None => sets.of_value(lane.value),
        };
        // Start from the pressure at the block's end. Each span then corrects that for what it changes in between.
        let at_end = live_out.units().iter().map(|unit| sets.of_unit(unit)).chain(live_out.parts().map(membership));
        let mut initial = at_end.fold(Counts::default(), |sum, sets| sum + sets.weigh(1));
        let mut needed = Counts::default();
        let mut born = index_vec::index_vec![Counts::default(); graph.inst_count()];
        let (mut spans, reads) = spans(graph);
        let readers_of = reads.transposed(spans.len(), |node, span| (span, Node::new(node)));
        let mut weights = IndexVec::<RangeId, (Membership, i32)>::with_capacity(spans.len());
        let mut readers: Lists<Node> = Lists::with_capacity(spans.len(), spans.len());
        for (index, span) in spans.iter_mut().enumerate() {
            let (sets, read_by) = (membership(span.lane), readers_of.of(index));
            let outlives = !span.is_overwritten && live_out.overlaps(span.lane);
            // A result that nothing reads takes its register for no time at all.
            if sets.is_empty() || (read_by.is_empty() && !outlives) {
                continue;
            }
            *span.writer.map_or(&mut needed, |writer| &mut born[writer]) += sets.weigh(1);
            initial += sets.weigh(i32::from(span.writer.is_none()) - i32::from(outlives));
            // Neighbouring lanes with the same readers end together, and are one range. What outlives the block is
            // freed by no order, and needs none.
            let previous =
                weights.len().checked_sub(1).filter(|&last| weights[last].0 == sets && readers.of(last) == read_by);
            match previous {
                _ if outlives => {}
                Some(last) => weights[last].1 += 1,
                None => {
                    span.range = Some(weights.push((sets, 1)));
                    readers.close(read_by.iter().copied());
                }
            }
        }
        let mut inputs = Lists::with_capacity(graph.inst_count(), spans.len());
        for node in graph.nodes() {
            inputs.close(reads.of(node.index()).iter().filter_map(|&span| spans[span].range));
        }
        Self { sets: sets.count(), initial, needed, born, weights, readers, inputs }
    }

    pub(crate) fn ids(&self) -> impl ExactSizeIterator<Item = RangeId> + use<> {
        (0..self.weights.len()).map(RangeId::new)
    }

    /// What `range` adds to the pressure while it is live.
    #[inline]
    pub(crate) fn weight(&self, range: RangeId) -> Counts {
        let (sets, lanes) = self.weights[range];
        sets.weigh(lanes)
    }

    /// The instructions that read `range`, in program order. There is at least one.
    #[inline]
    pub(crate) fn readers(&self, range: RangeId) -> &[Node] {
        self.readers.of(range.index())
    }

    /// The ranges that `node` reads.
    #[inline]
    pub(crate) fn inputs(&self, node: Node) -> &[RangeId] {
        self.inputs.of(node.index())
    }
}

/// Every span of the block, in program order, and those that each instruction reads.
fn spans(graph: &Graph<'_>) -> (Vec<Span>, Lists<usize>) {
    let mut spans: Vec<Span> = Vec::with_capacity(3 * graph.inst_count());
    let mut reads = Lists::with_capacity(graph.inst_count(), 3 * graph.inst_count());
    // The span that each place holds now.
    let mut current: Vec<Option<u32>> = vec![None; graph.places().count()];
    for node in graph.nodes() {
        let operands = graph.places().operands(node.index(), graph.inst(node));
        let open = |spans: &mut Vec<Span>, writer, part: Part, lane| {
            let lane = Part { lane, lanes: 1, ..part };
            spans.push(Span { writer, lane, is_overwritten: false, last_reader: None, range: None });
            spans.len() as u32 - 1
        };
        for (operand, places) in operands.clone().filter(|(operand, _)| operand.role.needs_value()) {
            for (place, lane) in places.zip(operand.part.range()) {
                let span = *current[place].get_or_insert_with(|| open(&mut spans, None, operand.part, lane)) as usize;
                if spans[span].last_reader.replace(node) != Some(node) {
                    reads.add(span);
                }
            }
        }
        reads.close([]);
        for (operand, places) in operands.filter(|(operand, _)| operand.role.writes()) {
            for (place, lane) in places.zip(operand.part.range()) {
                if let Some(old) = current[place].replace(open(&mut spans, Some(node), operand.part, lane)) {
                    spans[old as usize].is_overwritten = true;
                }
            }
        }
    }
    (spans, reads)
}
