//! Random numbers that are the same on every platform.

/// The SplitMix64 generator.
pub(crate) struct Random(pub(crate) u64);

impl Random {
    #[inline]
    pub(crate) fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ mixed >> 31
    }

    /// A number from 0 up to `bound`, which is left out.
    #[inline]
    pub(crate) fn below(&mut self, bound: usize) -> usize {
        (((self.next() >> 32) * bound as u64) >> 32) as usize
    }

    /// A number that exceeds `k × scale` once in `2^k` times.
    #[inline]
    pub(crate) fn exponential(&mut self, scale: i64) -> i64 {
        let bits = self.next();
        scale * i64::from(bits.leading_zeros()) + ((scale * (bits & 0xff) as i64) >> 8)
    }
}
