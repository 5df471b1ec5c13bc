//! The instructions that move a value from one register to another, which the client's [`Lowering`] writes.

use pipewright_mdl::{ClassId, Machine, RegClassId};

use super::latency::Port;
use super::variants::{Encoding, can_fit};
use crate::code::{Function, Inst, Part};
use crate::{Error, Lowering};

/// One way to copy a value, for a scheduler that plans with copies before it knows which it will make.
#[derive(Clone, Debug)]
pub(crate) struct CopyTemplate {
    /// All of one class, with their variants selected. They read lanes of one made-up value, and write another.
    pub insts: Vec<Inst>,
    pub class: ClassId,
    pub read: Port,
    pub write: Port,
}

/// The ways to copy `lanes` lanes from a register of class `from` to one of class `to`: a plain copy in each timing
/// class that suits those registers, and then a [delayed](Lowering::delayed_copy) one likewise.
pub(crate) fn templates(
    machine: &Machine,
    lowering: &dyn Lowering,
    [from, to]: [RegClassId; 2],
    lanes: u8,
) -> Vec<CopyTemplate> {
    let mut probe = Function::new(machine);
    let [from, to] = [from, to].map(|class| {
        let value = probe.value(class);
        probe[value].lanes = lanes;
        probe.whole(value)
    });
    let delayed = lowering.delayed_copy(&probe, to, from).map(|inst| vec![inst]);
    let mut templates: Vec<CopyTemplate> = Vec::new();
    for mut insts in lowering.copy(&probe, to, from).into_iter().chain(delayed) {
        let (Some(first), earlier) = (insts.first().cloned(), templates.len()) else { continue };
        for Encoding { variant, class } in Encoding::all(&first).filter(|encoding| encoding.suits(&probe, &first)) {
            for inst in &mut insts {
                inst.select(variant);
            }
            if let Some((input, output)) = insts[0].inputs().next().zip(insts[0].outputs().next())
                && insts.iter().all(|inst| inst.class == class)
                && templates[earlier..].iter().all(|known| known.class != class)
            {
                let (read, write) = ((class, input.port), (class, output.port));
                templates.push(CopyTemplate { insts: insts.clone(), class, read, write });
            }
        }
    }
    templates
}

/// The instructions that copy `from` to `to`, in halves where the machine has no copy so wide.
pub(crate) fn copy(function: &Function<'_>, lowering: &dyn Lowering, to: Part, from: Part) -> Result<Vec<Inst>, Error> {
    let source = |part: Part| Part { lane: from.lane + (part.lane - to.lane), lanes: part.lanes, ..from };
    let insts = in_pieces(function, to, &|part, _| lowering.copy(function, part, source(part)));
    insts.ok_or(Error::NotProvided("a copy between two registers"))
}

/// What `write` gives for `part`, or else for its halves. It is told how many bytes into `part` each starts.
pub(crate) fn in_pieces(
    function: &Function<'_>,
    part: Part,
    write: &dyn Fn(Part, u32) -> Option<Vec<Inst>>,
) -> Option<Vec<Inst>> {
    let fits = |insts: &Vec<Inst>| !insts.is_empty() && insts.iter().all(|inst| can_fit(function, inst));
    write(part, 0).filter(fits).or_else(|| {
        let low = Part { lanes: part.lanes.checked_next_power_of_two().unwrap_or(u8::MAX) / 2, ..part };
        let high = Part { lane: low.range().end, lanes: part.lanes - low.lanes, ..part };
        let mut insts = (low.lanes > 0).then(|| in_pieces(function, low, write))??;
        insts.extend(in_pieces(function, high, &|part, offset| write(part, offset + u32::from(function.bytes(low))))?);
        Some(insts)
    })
}
