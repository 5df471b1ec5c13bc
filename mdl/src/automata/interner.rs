//! Numbers the states of an automaton under construction.
//!
//! This is where the builder spends its time. A standard map would cost an allocation for each state, and inside
//! `machine!` its generic code is compiled without optimisation.

/// Gives consecutive numbers to runs of words.
pub(super) struct Interner {
    words: Vec<u64>,
    /// Key `n` is `words[bounds[n]..bounds[n + 1]]`.
    bounds: Vec<usize>,
    /// Open addressing. The upper half of a slot is that of the hash, and the lower the key's number plus one.
    slots: Vec<u64>,
}

/// Spreads a word over the upper half of the result.
#[inline(always)]
pub(super) fn mix(word: u64) -> u64 {
    let product = word as u128 * 0x9e37_79b9_7f4a_7c15;
    let folded = (product as u64 ^ (product >> 64) as u64) as u128;
    ((folded ^ folded >> 29) * 0xbf58_476d_1ce4_e5b9) as u64
}

impl Interner {
    pub fn new() -> Self {
        Self { words: Vec::new(), bounds: vec![0], slots: vec![0; 64] }
    }

    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    #[inline]
    pub fn get(&self, number: usize) -> &[u64] {
        let bounds = self.bounds.as_slice();
        &self.words.as_slice()[bounds[number]..bounds[number + 1]]
    }

    /// The number of `key`, which is the next one if it is new.
    #[inline]
    pub fn intern(&mut self, key: &[u64]) -> u32 {
        let (mut hash, mut word) = (0, 0);
        while word < key.len() {
            hash = mix(hash ^ key[word]);
            word += 1;
        }
        self.intern_by(hash, key, |known| known == key)
    }

    /// Like [`Self::intern`], for keys with an equality of their own.
    #[inline]
    pub fn intern_by(&mut self, hash: u64, key: &[u64], equals: impl Fn(&[u64]) -> bool) -> u32 {
        let slots = self.slots.as_slice();
        let (tag, mask) = (hash >> 32, slots.len() - 1);
        let mut index = tag as usize & mask;
        while slots[index] != 0 {
            let number = slots[index] as u32 - 1;
            if slots[index] >> 32 == tag && equals(self.get(number as usize)) {
                return number;
            }
            index = (index + 1) & mask;
        }
        let number = self.len();
        self.slots[index] = tag << 32 | (number as u64 + 1);
        self.words.extend_from_slice(key);
        self.bounds.push(self.words.len());
        if number * 2 > mask {
            self.grow();
        }
        number as u32
    }

    fn grow(&mut self) {
        let mut grown = vec![0; self.slots.len() * 4];
        let (slots, mask) = (grown.as_mut_slice(), self.slots.len() * 4 - 1);
        for &slot in &self.slots {
            if slot != 0 {
                let mut index = (slot >> 32) as usize & mask;
                while slots[index] != 0 {
                    index = (index + 1) & mask;
                }
                slots[index] = slot;
            }
        }
        self.slots = grown;
    }
}
