//! Lower bounds on the interval.

use super::Bounds;
use super::body::{Body, Rule};
use crate::cost::bounds::recurrence::{self, Arc};
use crate::cost::bounds::resource;

/// The bounds of `body`, with registers renamed at will and unguarded copies free.
pub(super) fn of(body: &Body<'_>) -> Bounds {
    let paying = body.ops.iter().filter(|op| op.inst.as_copy().is_none());
    let resource =
        resource::busiest(body.machine, paying.map(|op| op.encodings.iter().map(|encoding| encoding.class).collect()));

    let mut arcs = Vec::new();
    for read in &body.reads {
        for source in read.sources.iter().flatten() {
            let latency = match body.ops[source.write.op].inst.as_copy() {
                Some(_) => 0,
                None if body.is_read(read.at) => body.least_flow(source.write, read.at),
                // A guarded write need only land after the value that it replaces, so a read waits for both.
                None => {
                    let ready = |port| i32::from(body.ports.timing(port).ready);
                    let earliest = body.ports_of(source.write).map(ready).min().unwrap_or(0);
                    earliest - body.ports_of(read.at).map(ready).max().unwrap_or(0)
                }
            };
            arcs.push(Arc { from: source.write.op, to: read.at.op, latency, distance: source.distance, label: None });
        }
    }
    for edge in &body.edges {
        if let Rule::Memory(latency, _) | Rule::Order(latency) = edge.rule {
            let label = if let Rule::Memory(_, conflict) = edge.rule { Some(conflict) } else { None };
            arcs.push(Arc { from: edge.from.op, to: edge.to.op, latency, distance: edge.distance, label });
        }
    }
    let (recurrence, cycle) = recurrence::slowest(body.ops.len(), &arcs);
    Bounds::new(resource, recurrence, &cycle, |op| body.ops[op].position)
}
