//! What a case's result should be.

use crate::Case;
use crate::job::{Job, SAMPLE};
use crate::view::{View, fits_f32};

/// Changes whenever the same case and seed could give other inputs or expected values. It belongs in a cache's keys.
pub const REVISION: u64 = 2;

/// The first bytes of the stored form, with its version.
const MAGIC: &[u8] = b"ggml-fat expected 1\n";

/// The right values of a result, or of a sample of its elements.
#[derive(Clone, Debug, PartialEq)]
pub struct Expected {
    /// Where each value comes in the result's order. Empty if they are its first elements.
    pub(crate) places: Vec<usize>,
    /// The values, not yet rounded to a result type narrower than `f32`.
    pub(crate) values: Vec<f64>,
}

impl Case {
    /// Computes the result in `f64` from the sources' bytes, which are indexed like [`src`](Self::src).
    ///
    /// A product, convolution or attention that would take more than about a second gives a seeded sample instead:
    /// evenly spread, and with the first and last row and column.
    pub fn expect(&self, sources: &[impl AsRef<[u8]>]) -> Expected {
        if self.dst.elements() == 0 {
            return Expected::leading(Vec::new());
        }
        let views = std::array::from_fn(|i| self.src[i].map(|layout| View::new(layout, sources[i].as_ref())));
        let mut expected = (self.operator().compute)(&Job { case: self, views });
        if fits_f32(self.dst.dtype) {
            expected.values.iter_mut().for_each(|value| *value = f64::from(*value as f32));
        }
        expected
    }

    /// How many of the result's elements, from the first, a backend must write.
    pub(crate) fn defined(&self) -> usize {
        if self.dst.elements() == 0 { 0 } else { (self.operator().defined)(self) }
    }
}

impl Expected {
    pub(crate) fn leading(values: Vec<f64>) -> Self {
        Self { places: Vec::new(), values }
    }

    /// Values at ascending places.
    pub(crate) fn at(places: Vec<usize>, values: Vec<f64>) -> Self {
        if places.last().is_some_and(|last| last + 1 == places.len()) {
            Self::leading(values)
        } else {
            Self { places, values }
        }
    }

    /// Takes another backend's result as the truth. Of a large product, convolution or attention it keeps a sample.
    pub fn from_result(case: &Case, dst: &[u8]) -> Self {
        let (view, count) = (View::new(case.dst, dst), case.defined());
        if count > SAMPLE && case.operator().terms.is_some() {
            let places = case.random(0).sample(count, SAMPLE);
            let values = places.iter().map(|&place| view.nth(place)).collect();
            return Self::at(places, values);
        }
        let mut values = view.all();
        values.truncate(count);
        Self::leading(values)
    }

    /// The number of elements that are known.
    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// Whether no element is known, as for an empty result.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// The stored form: a header, the bytes in a value, the number of places and of values, then both lists.
    pub fn to_bytes(&self) -> Vec<u8> {
        let narrow = self.values.iter().all(|&value| value.is_nan() || f64::from(value as f32) == value);
        let counts = [if narrow { 4 } else { 8 }, self.places.len(), self.values.len()];
        let mut bytes = MAGIC.to_vec();
        bytes.extend(counts.iter().chain(&self.places).flat_map(|&number| (number as u64).to_le_bytes()));
        if narrow {
            bytes.extend(self.values.iter().flat_map(|&value| (value as f32).to_le_bytes()));
        } else {
            bytes.extend(self.values.iter().flat_map(|value| value.to_le_bytes()));
        }
        bytes
    }

    /// Reads the stored form. `None` if it is cut short, too long or of another version.
    pub fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let numbers = |bytes: &[u8]| -> Vec<usize> {
            bytes.as_chunks().0.iter().map(|&word| u64::from_le_bytes(word) as usize).collect()
        };
        let (counts, rest) = bytes.strip_prefix(MAGIC)?.split_at_checked(24)?;
        let [width, places, count] = numbers(counts).try_into().ok()?;
        let (listed, rest) = rest.split_at_checked(places.checked_mul(8)?)?;
        if count.checked_mul(width)? != rest.len() || (places != 0 && places != count) {
            return None;
        }
        let values = match width {
            4 => rest.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word).into()).collect(),
            8 => rest.as_chunks().0.iter().map(|&word| f64::from_le_bytes(word)).collect(),
            _ => return None,
        };
        Some(Self { places: numbers(listed), values })
    }
}
