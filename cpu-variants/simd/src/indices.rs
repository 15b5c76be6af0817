//! Looking up many entries of a table, one load each.

/// 32 places in a table of `ENTRIES`. They are brought into range together, so that no look-up needs a check.
#[repr(align(64))]
pub struct Indices<const ENTRIES: usize>([u16; 32]);

impl<const ENTRIES: usize> Default for Indices<ENTRIES> {
    #[inline(always)]
    fn default() -> Self {
        Self::new([0; 32])
    }
}

impl<const ENTRIES: usize> Indices<ENTRIES> {
    /// The remainder of each word by `ENTRIES`.
    #[inline(always)]
    pub fn new(mut words: [u16; 32]) -> Self {
        const { assert!(ENTRIES.is_power_of_two() && ENTRIES <= 1 << 16) };
        for word in &mut words {
            *word &= (ENTRIES - 1) as u16;
        }
        Self(words)
    }

    /// The entry at index number `k`.
    #[inline(always)]
    pub fn entry<V: Copy>(&self, table: &[V; ENTRIES], k: usize) -> V {
        // SAFETY: the pointer is a reference, and `new` left every index below `ENTRIES`. The read is volatile only
        // because the optimiser would take each index out of a vector instead, which costs several times as much.
        unsafe { *table.get_unchecked(usize::from(std::ptr::read_volatile(&raw const self.0[k]))) }
    }
}
