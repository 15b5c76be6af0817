//! Seeded random numbers, the same on every machine and in every release of Rust.

/// The SplitMix64 generator.
pub struct Random(u64);

impl Random {
    /// A generator that depends on `seed` alone.
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    /// A generator that depends on `seed` and on every byte of `text`.
    pub fn keyed(seed: u64, text: &str) -> Self {
        text.bytes().fold(Self(seed), |mut random, byte| Self(random.bits() ^ u64::from(byte)))
    }

    /// The next 64 bits.
    #[inline]
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let z = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ z >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ z >> 31
    }

    /// Fills `bytes`.
    pub fn bytes(&mut self, bytes: &mut [u8]) {
        let (words, rest) = bytes.as_chunks_mut::<8>();
        words.fill_with(|| self.bits().to_le_bytes());
        rest.iter_mut().zip(self.bits().to_le_bytes()).for_each(|(to, from)| *to = from);
    }

    /// One of `0..count`.
    #[inline]
    pub fn below(&mut self, count: usize) -> usize {
        ((u128::from(self.bits()) * count as u128) >> 64) as usize
    }

    /// A number in `low..high`.
    #[inline]
    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * f64::from((self.bits() >> 32) as u32) / 4_294_967_296.0
    }

    /// True once in `count` times.
    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    /// 1 or -1.
    pub fn sign(&mut self) -> f64 {
        self.choose(&[-1.0, 1.0])
    }

    /// One of `items`.
    pub fn choose<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())]
    }

    /// `0..count` in a random order.
    pub fn permutation(&mut self, count: usize) -> Vec<usize> {
        let mut items: Vec<usize> = (0..count).collect();
        (1..count).for_each(|last| items.swap(last, self.below(last + 1)));
        items
    }

    /// About `wanted` of `0..count`, ascending: both ends, and one from each of equal stretches between them.
    pub fn sample(&mut self, count: usize, wanted: usize) -> Vec<usize> {
        let wanted = wanted.max(2);
        if wanted >= count {
            return (0..count).collect();
        }
        let start = |stretch: usize| (stretch as u128 * count as u128 / wanted as u128) as usize;
        let inner = (1..wanted - 1).map(|stretch| start(stretch) + self.below(start(stretch + 1) - start(stretch)));
        [0].into_iter().chain(inner).chain([count - 1]).collect()
    }
}
