//! The accesses of generated programs, which stay in their buffers and keep the program's promises.

use super::program::{Generator, MOST_TRIPS};

/// The words in the buffers `p` and `q`. Cursors start in the middle.
pub(super) const BUFFER_WORDS: usize = 512;
/// The words in the buffer `bins`.
pub(super) const BINS: usize = 4;
/// How far a cursor may move in one iteration, in bytes.
const STRIDE: i32 = 32;

/// A pointer that walks through a buffer, and stays aligned to `size`.
pub(super) struct Cursor {
    name: String,
    size: i32,
    /// The bytes that it may still move in this iteration.
    budget: i32,
    /// Under `.no_mdep`, whether it is the one that stores. It then never writes a byte twice.
    only_stores: bool,
}

impl Generator<'_> {
    /// Starts the cursors for the next block or loop. `repeats` if that runs more than once.
    pub fn place_cursors(&mut self, repeats: bool) {
        self.cursors.clear();
        for number in 0..self.rng.usize(1..=3) {
            let only_stores = self.is_independent && number == 1;
            if only_stores && repeats {
                continue;
            }
            let (name, size) = (self.private("cursor"), self.pick(&[1, 2, 4, 4, 8]));
            if only_stores {
                // It takes over `q`, and leaves it beyond whatever it can write.
                self.line(&format!("MV q, {name}"));
                self.line(&format!("ADDK {}, q", (MOST_TRIPS as i32 + 2) * STRIDE));
            } else {
                let buffer = if self.is_independent || self.rng.bool() { "p" } else { "q" };
                self.line(&format!("MV {buffer}, {name}"));
                let start = 2 * BUFFER_WORDS as i32 + size * self.rng.i32(-2..=2);
                self.line(&format!("ADDK {start}, {name}"));
            }
            self.watched.push(name.clone());
            self.cursors.push(Cursor { name, size, budget: STRIDE, only_stores });
        }
    }

    /// Leaves each cursor what it may move in one of so many `trips` of an inner loop.
    pub fn share_budgets(&mut self, trips: i32) {
        self.cursors.iter_mut().for_each(|cursor| cursor.budget /= trips);
    }

    /// Starts a pointer whose `n`th load is at the very start or end of `p`, and returns the lines that load through it.
    pub fn scanner(&mut self, data: &str) -> Vec<String> {
        let (name, size, elements) = (self.private("scan"), self.pick(&[1, 2, 4_i32]), self.pick(&[1, 1, 2, 3]));
        let (stride, is_rising) = (size * elements, self.rng.bool());
        self.line(&format!("MPY -{stride}, n, {name}"));
        let (operation, sign, start) =
            if is_rising { ("ADD", "+", 4 * BUFFER_WORDS as i32 - size + stride) } else { ("SUB", "-", -stride) };
        self.line(&format!("{operation} p, {name}, {name}"));
        self.line(&format!("ADDK {start}, {name}"));
        if self.rng.bool() {
            self.watched.push(name.clone());
        }
        let load = format!("LD{}", ["B", "H", "W"][size.ilog2() as usize]);
        match self.rng.bool() {
            true => vec![format!("{load} *{name}{sign}{sign}[{elements}], {data}")],
            false => vec![format!("{load} *{name}, {data}"), format!("{operation} {name}, {stride}, {name}")],
        }
    }

    /// A load or a store through a cursor, or a step of one.
    pub fn access(&mut self) {
        let position = self.rng.usize(..self.cursors.len());
        let Cursor { ref name, size, budget, only_stores } = self.cursors[position];
        let (name, count, sign) = (name.clone(), self.rng.i32(1..=2), self.pick(&["+", "-"]));
        let is_store = if self.is_independent { only_stores } else { self.rng.u8(..5) < 2 };
        let (address, moved) = match if only_stores { 0 } else { self.rng.u8(..16) } {
            0..4 => (format!("*{name}++"), 1),
            4 => (format!("*{name}{sign}{sign}[{count}]"), count),
            5 => (format!("*{sign}{sign}{name}[{count}]"), count),
            6 => (format!("*{name}{sign}{sign}[index]"), 1),
            7 => (format!("*{sign}{name}[index]"), 0),
            8 => (format!("*-{name}({})", count * size), 0),
            9 => (format!("*+{name}[{}]", self.rng.u8(..8)), 0),
            10 if budget >= count * size => {
                self.cursors[position].budget -= count * size;
                let operation = self.pick(&["ADD", "SUB"]);
                return self.line(&format!("{operation} {name}, {}, {name}", count * size));
            }
            11 => (format!("*{sign}{sign}{name}[index]"), 1),
            12 => return self.straddle(&name, size, is_store),
            13 if size < 8 => {
                let (far, [before, after]) = (self.rng.u8(32..48), self.transfer(size, false, is_store));
                let reference = format!("MVK {far}, big\n\t{before}*{sign}{name}[big]{after}");
                return self.differing(&format!("{before}*{sign}{name}[{far}]{after}"), &reference);
            }
            _ => (format!("*{name}"), 0),
        };
        if moved * size <= budget {
            self.cursors[position].budget -= moved * size;
            let is_unaligned = size >= 4 && self.rng.u8(..4) == 0;
            let text = self.transfer(size, is_unaligned, is_store).join(&address);
            self.line(&text);
        }
    }

    /// An access near `cursor` of any width, which overlaps a part of an element or several.
    fn straddle(&mut self, cursor: &str, alignment: i32, is_store: bool) {
        let size = self.pick(&[1, 2, 4, 8]);
        if size >= 4 || size <= alignment {
            let address = format!("*{}{cursor}[{}]", self.pick(&["+", "-"]), self.rng.u8(..3));
            let text = self.transfer(size, size > alignment, is_store).join(&address);
            self.line(&text);
        }
    }

    /// What stands before and after the address in an access of `size` bytes.
    fn transfer(&mut self, size: i32, is_unaligned: bool, is_store: bool) -> [String; 2] {
        let width = ["B", "H", "W", "DW"][size.ilog2() as usize];
        let prefix = if is_unaligned { "N" } else { "" };
        let suffix = if size < 4 && self.rng.bool() { "U" } else { "" };
        let (guard, data) = (self.guard(), if size == 8 { self.pair() } else { self.word() });
        match is_store {
            true => [format!("{guard} ST{prefix}{width} {data}, "), String::new()],
            false => [format!("{guard} LD{prefix}{width}{suffix} "), format!(", {data}")],
        }
    }

    /// Adds to one of the bins. The accesses have names, for [`Self::order_tallies`].
    pub fn tally(&mut self) {
        let (load, store, key, weight) = (self.fresh("load"), self.fresh("store"), self.word(), self.word());
        let (bin, sum) = (self.private("bin"), self.private("sum"));
        self.line(&format!("AND {}, {key}, {bin}", BINS - 1));
        self.line(&format!("LDW *+bins[{bin}]{{{load}}}, {sum}"));
        self.line(&format!("ADD {sum}, {weight}, {sum}"));
        self.line(&format!("STW {sum}, *+bins[{bin}]{{{store}}}"));
        self.tallies.extend([load, store]);
    }

    /// Restores the dependences between tallies that `.no_mdep` has dropped.
    pub fn order_tallies(&mut self) {
        let names = if self.is_independent { std::mem::take(&mut self.tallies) } else { Vec::new() };
        if !names.is_empty() && self.rng.u8(..4) == 0 {
            return self.line(&format!(".volatile {}", names.join(", ")));
        }
        for earlier in &names {
            names.iter().for_each(|later| self.line(&format!(".mdep {earlier}, {later}")));
        }
    }
}
