//! Lower bounds, in the terms of the source.

use pipewright::analysis::Liveness;
use pipewright::code::{BlockId, Inst, Origin};
use pipewright::graph::{Graph, Kind, Node};
use pipewright::loops::Search;
use pipewright::modulo::{self, Conflict, Ratio};

use super::{Bounds, Subject};

/// The bounds that the search for a kernel worked with.
pub(super) fn of_search(subject: &Subject<'_>, search: &Search) -> Bounds {
    translate(subject, &search.report.bounds, &search.body, search.iterations)
}

/// The bounds of blocks of the source that run one after another, which may be a whole loop.
pub(super) fn of_path(subject: &Subject<'_>, liveness: &Liveness, path: &[BlockId], is_loop: bool) -> Option<Bounds> {
    let body: Vec<Inst> = path.iter().flat_map(|&block| &subject.source[block].insts).cloned().collect();
    let live_out = path.iter().flat_map(|&block| liveness.live_out(block).values());
    let bounds = modulo::bounds(subject.source, &modulo::Loop::new(&body, live_out)).ok()?;
    let origins: Vec<Origin> = body.iter().map(|inst| inst.origin).collect();
    let bounds = translate(subject, &bounds, &origins, 1);
    Some(if is_loop { bounds } else { with_critical_path(subject, &body, bounds) })
}

fn translate(subject: &Subject<'_>, bounds: &modulo::Bounds, body: &[Origin], iterations: u32) -> Bounds {
    let per_iteration = |ratio: Ratio| f64::from(ratio.cycles) / f64::from((ratio.iterations * iterations).max(1));
    Bounds {
        resource: per_iteration(bounds.resource),
        units: bounds.units.iter().map(|&unit| subject.source.machine[unit].name.to_string()).collect(),
        dependence: per_iteration(bounds.recurrence),
        chain: bounds.cycle.iter().filter_map(|&position| subject.line_of(*body.get(position)?)).collect(),
        through_memory: bounds.through_memory,
        help: bounds.conflict.and_then(|conflict| match conflict {
            Conflict::MayAlias => subject.aliasing_help(),
            _ => Some(format!("{conflict}: {}", conflict.remedy())),
        }),
    }
}

/// `bounds` with the longest chain of data through `body` in place of a recurrence. A copy counts for nothing, since
/// allocation may remove it.
fn with_critical_path(subject: &Subject<'_>, body: &[Inst], bounds: Bounds) -> Bounds {
    let graph = Graph::of(subject.source, body);
    // For each instruction, its earliest cycle and the dependence that decides that.
    let mut earliest: Vec<(u32, Option<(Node, Kind)>)> = Vec::with_capacity(body.len());
    for node in graph.nodes() {
        let real = graph.predecessors(node).iter().filter(|edge| matches!(edge.kind, Kind::True | Kind::Memory));
        let starts = real.filter_map(|edge| {
            let (start, _) = earliest.get(edge.node.index())?;
            let latency = if graph.inst(edge.node).as_copy().is_some() { 0 } else { edge.latency };
            Some((start + latency, Some((edge.node, edge.kind))))
        });
        earliest.push(starts.max().unwrap_or_default());
    }
    let Some(last) = graph.nodes().max_by_key(|node| earliest[node.index()].0) else { return bounds };
    let steps = std::iter::successors(Some((last, Kind::True)), |(node, _)| earliest[node.index()].1);
    let mut chain: Vec<usize> =
        steps.clone().filter_map(|(node, _)| subject.line_of(graph.inst(node).origin)).collect();
    chain.reverse();
    let through_memory = steps.into_iter().any(|(_, kind)| kind == Kind::Memory);
    let help = subject.aliasing_help().filter(|_| through_memory);
    Bounds { dependence: f64::from(earliest[last.index()].0 + 1), chain, through_memory, help, ..bounds }
}
