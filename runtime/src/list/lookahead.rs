//! Look-ahead: choosing so that the rest of the cycle can still be filled.
//!
//! Where the hardware gives each instruction the first unit that is free, order within a cycle matters: an add that
//! takes the only pipe with a multiplier shuts out the multiply that could have gone first. So search for the longest
//! packet that contains the best candidate, and issue its first member.

use pipewright_mdl::{Automata, ClassId, Occupancy};

/// The most slots that are looked at, and the most accepted candidates that are tried in each. Interlocked cores
/// are seldom wider, and the search grows as this to its own power.
const MAX_WIDTH: usize = 4;

/// The questions to the automata for each packet that could be tried: enough to go through a full ready list once.
const PROBES_PER_PACKET: usize = 100;

/// The position in `classes`, which are in rank order and each acceptable, of the one to issue first.
pub(super) fn first_of_best_packet(automata: &Automata, state: &Occupancy, classes: &[ClassId], slots: usize) -> usize {
    let slots = slots.min(MAX_WIDTH).min(classes.len());
    let probes = PROBES_PER_PACKET * slots.pow(slots as u32);
    let mut search = PacketSearch { automata, classes, slots, probes, packet: [0; MAX_WIDTH], longest: 0, first: 0 };
    search.extend(state, 0);
    search.first
}

struct PacketSearch<'a> {
    automata: &'a Automata,
    classes: &'a [ClassId],
    slots: usize,
    /// The questions that may still be put to the automata.
    probes: usize,
    packet: [usize; MAX_WIDTH],
    longest: usize,
    first: usize,
}

impl PacketSearch<'_> {
    /// Tries each way to add to the first `length` members of the packet.
    fn extend(&mut self, state: &Occupancy, length: usize) {
        let mut tried = 0;
        for (index, &class) in self.classes.iter().enumerate() {
            if self.longest == self.slots || tried == self.slots || self.probes == 0 {
                return;
            }
            self.probes -= 1;
            if !self.packet[..length].contains(&index) && self.automata.accepts(state, class) {
                self.packet[length] = index;
                // Only a packet that has the best candidate counts. Of equally long ones, the first found ranks highest.
                if length >= self.longest && self.packet[..=length].contains(&0) {
                    (self.longest, self.first) = (length + 1, self.packet[0]);
                }
                if length + 1 < self.slots {
                    let mut next = state.clone();
                    self.automata.issue(&mut next, class);
                    self.extend(&next, length + 1);
                }
                tried += 1;
            }
        }
    }
}
