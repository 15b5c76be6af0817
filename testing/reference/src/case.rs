//! A test case: one operator, with the types and layouts of its tensors.

use ggml_fat_formats::DType;

/// The most sources a case can have.
pub const MAX_SOURCES: usize = 10;
/// How many 32-bit parameters a case has.
pub const PARAMS: usize = 16;

/// A tensor's type and layout, without its data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    /// The element type.
    pub dtype: DType,
    /// Elements along each dimension, fastest first.
    pub ne: [usize; 4],
    /// Bytes between neighbours along each dimension; for a quantised type, `nb[0]` is between blocks.
    pub nb: [usize; 4],
}

impl Operand {
    /// A tensor with no gaps. Strides that would overflow saturate, and [`Case::validate`] refuses them.
    pub fn contiguous(dtype: DType, ne: [usize; 4]) -> Self {
        let row = dtype.blocks(ne[0]).saturating_mul(dtype.block_bytes());
        let plane = row.saturating_mul(ne[1]);
        Self { dtype, ne, nb: [dtype.block_bytes(), row, plane, plane.saturating_mul(ne[2])] }
    }

    /// Whether the elements follow each other in order, with no gaps.
    pub fn is_contiguous(&self) -> bool {
        let packed = Self::contiguous(self.dtype, self.ne);
        (0..4).all(|axis| self.extent(axis) <= 1 || self.nb[axis] == packed.nb[axis])
    }

    /// The number of elements, saturating.
    pub fn elements(&self) -> usize {
        self.ne.iter().fold(1, |product, &n| product.saturating_mul(n))
    }

    /// The bytes from the first element to the end of the last, saturating: the size of the tensor's buffer.
    pub fn bytes(&self) -> usize {
        if self.ne.contains(&0) {
            return 0;
        }
        let reach = |axis: usize| self.extent(axis).saturating_sub(1).saturating_mul(self.nb[axis]);
        (0..4).map(reach).fold(self.dtype.block_bytes(), usize::saturating_add)
    }

    /// The number of rows, saturating.
    pub(crate) fn rows(&self) -> usize {
        self.ne[1].saturating_mul(self.ne[2]).saturating_mul(self.ne[3])
    }

    /// The byte at which a row starts.
    pub(crate) fn row_offset(&self, [i1, i2, i3]: [usize; 3]) -> usize {
        i1 * self.nb[1] + i2 * self.nb[2] + i3 * self.nb[3]
    }

    /// The coordinates of the row that is `n`th in order.
    pub(crate) fn nth_row(&self, n: usize) -> [usize; 3] {
        [n % self.ne[1], n / self.ne[1] % self.ne[2], n / self.ne[1] / self.ne[2]]
    }

    /// The coordinates of the element that is `n`th in order.
    pub(crate) fn nth(&self, n: usize) -> [usize; 4] {
        let [i1, i2, i3] = self.nth_row(n / self.ne[0]);
        [n % self.ne[0], i1, i2, i3]
    }

    /// Whether some stride is shorter than all that the shorter strides span, so that elements may share bytes.
    pub(crate) fn may_overlap(&self) -> bool {
        let mut axes: Vec<usize> = (0..4).filter(|&axis| self.extent(axis) > 1).collect();
        axes.sort_by_key(|&axis| self.nb[axis]);
        let span = axes.into_iter().try_fold(self.dtype.block_bytes(), |span, axis| {
            (self.nb[axis] >= span).then(|| span.saturating_add(self.nb[axis].saturating_mul(self.extent(axis) - 1)))
        });
        span.is_none()
    }

    /// The number of strides along an axis: blocks along the first, elements along the others.
    pub(crate) fn extent(&self, axis: usize) -> usize {
        if axis == 0 { self.dtype.blocks(self.ne[0]) } else { self.ne[axis] }
    }
}

/// What kind of numbers a case's inputs hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Values {
    /// What models produce.
    #[default]
    Typical,
    /// Large magnitudes, saturated blocks and other values at the edge of the operator's domain.
    Extreme,
}

impl Values {
    /// The name that case files use.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Typical => "typical",
            Self::Extreme => "extreme",
        }
    }

    /// Finds a kind by name, in any letter case.
    pub fn named(name: &str) -> Option<Self> {
        [Self::Typical, Self::Extreme].into_iter().find(|values| values.name().eq_ignore_ascii_case(name))
    }
}

/// One operator applied to sources of given types and layouts.
///
/// Sources and parameters are as the newest ggml has them. A unary or GLU operator goes by its kind's name (`SILU`,
/// `SWIGLU`), and ignores parameter 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Case {
    /// The operator's name, in capitals.
    pub op: String,
    /// ggml's `op_params`.
    pub params: [i32; PARAMS],
    /// The result.
    pub dst: Operand,
    /// The sources.
    pub src: [Option<Operand>; MAX_SOURCES],
    /// The result's name in its model; empty for a built-in case. It does not affect the inputs.
    pub name: String,
    /// Whether the result overwrites source 0, which then must have its layout.
    pub in_place: bool,
    /// What kind of numbers the inputs hold.
    pub values: Values,
}

impl Case {
    /// A case with no sources, no name and zero parameters.
    pub fn new(op: &str, dst: Operand) -> Self {
        Self {
            op: op.to_owned(),
            params: [0; PARAMS],
            dst,
            src: [None; MAX_SOURCES],
            name: String::new(),
            in_place: false,
            values: Values::Typical,
        }
    }

    /// A product of `m` rows of `weights` and `n` columns of `f32`, all `k` long.
    pub fn mul_mat(weights: DType, m: usize, n: usize, k: usize) -> Self {
        let mut case = Self::new("MUL_MAT", Operand::contiguous(DType::F32, [m, n, 1, 1]));
        case.src[0] = Some(Operand::contiguous(weights, [k, m, 1, 1]));
        case.src[1] = Some(Operand::contiguous(DType::F32, [k, n, 1, 1]));
        case
    }

    /// A source that the operator cannot do without.
    #[track_caller]
    pub(crate) fn source(&self, index: usize) -> Operand {
        self.src[index].expect("validation finds a missing source")
    }

    #[track_caller]
    pub(crate) fn ne(&self, source: usize) -> [usize; 4] {
        self.source(source).ne
    }

    /// A parameter that is declared not to be negative.
    pub(crate) fn count(&self, param: usize) -> usize {
        self.params[param] as usize
    }

    /// A parameter that holds an `f32`.
    pub(crate) fn float(&self, param: usize) -> f64 {
        f32::from_bits(self.params[param] as u32).into()
    }

    pub(crate) fn is_extreme(&self) -> bool {
        self.values == Values::Extreme
    }
}
