//! Computing with a variant, with no ggml in the process.

use crate::variant::text;
use crate::{Error, Layout, Tensor, TensorMut, Variant};
use ggml_fat_sys::api::{self, Api, MAX_SOURCES, PARAMS, status};
use std::ffi::CString;
use std::ptr::{self, NonNull};

/// A variant's thread pool and scratch memory. It keeps the library mapped.
#[derive(Debug)]
pub struct Context {
    raw: NonNull<api::Context>,
    api: NonNull<Api>,
    variant: Variant,
}

// SAFETY: any one thread may use a context at a time, which `&mut self` ensures.
unsafe impl Send for Context {}

impl Context {
    pub(crate) fn new(variant: &Variant, api: &Api, threads: usize) -> Result<Self, Error> {
        // SAFETY: the function takes any count.
        let raw = NonNull::new(unsafe { (api.context_new)(threads.try_into().unwrap_or(u32::MAX)) });
        let raw = raw.ok_or_else(|| Error::Failed(format!("{} could not make a context", variant.path().display())))?;
        Ok(Self { raw, api: api.into(), variant: variant.clone() })
    }

    /// The variant that does the work.
    pub fn variant(&self) -> &Variant {
        &self.variant
    }

    /// Applies any operator. It goes by ggml's name, and takes its sources and `op_params` as the newest ggml does;
    /// a unary or GLU operator goes by its kind's name. Parameters that are left out are 0.
    #[allow(clippy::needless_pass_by_value, reason = "the view is a unique borrow that the call uses up")]
    pub fn compute(
        &mut self,
        op: &str,
        params: &[i32],
        dst: TensorMut<'_>,
        sources: &[Option<Tensor<'_>>],
    ) -> Result<(), Error> {
        if op.to_ascii_uppercase().starts_with("OPT_STEP") {
            return Err(Error::Unsupported(format!("{op} writes to its sources, so it needs compute_raw")));
        }
        let fits = |role: &dyn Fn() -> String, layout: Layout, size: usize| match layout.bytes()? {
            need if need > size => Err(Error::Invalid(format!("{op}: {} needs {need} bytes, but has {size}", role()))),
            _ => Ok(()),
        };
        fits(&|| "the destination".into(), dst.layout, dst.data.len())?;
        let dst = dst.layout.raw(dst.data.as_mut_ptr().cast(), dst.data.len());
        let mut raw = Vec::with_capacity(sources.len());
        for (index, source) in sources.iter().enumerate() {
            raw.push(match source {
                None => None,
                Some(Tensor { layout, data }) => {
                    let (data, size) = data.map_or((dst.data, dst.size), |data| (data.as_ptr() as _, data.len()));
                    fits(&|| format!("source {index}"), *layout, size)?;
                    Some(layout.raw(data, size))
                }
            });
        }
        // SAFETY: every view lies inside a borrowed buffer, and only the destination is written.
        with_node(op, params, dst, &raw, |node| unsafe { self.compute_raw(&[*node]) })
    }

    /// Whether [`compute`](Self::compute) would accept these types, shapes and parameters, and if not, why.
    pub fn supports(
        &mut self,
        op: &str,
        params: &[i32],
        dst: &Layout,
        sources: &[Option<Layout>],
    ) -> Result<(), Error> {
        let empty = |layout: &Layout| layout.raw(ptr::null_mut(), 0);
        let sources: Vec<_> = sources.iter().map(|source| source.as_ref().map(empty)).collect();
        with_node(op, params, empty(dst), &sources, |node| {
            // SAFETY: the context is live, and `supports` reads no tensor's data.
            self.outcome(unsafe { (self.api().supports)(self.raw.as_ptr(), node) })
        })
    }

    /// Computes nodes in order, and stops at the first that fails.
    ///
    /// # Safety
    /// Every pointer in the nodes must be valid for the size it states, and writable where the operator writes.
    pub unsafe fn compute_raw(&mut self, nodes: &[api::Node]) -> Result<(), Error> {
        // SAFETY: the context is live, and the caller vouches for the nodes.
        self.outcome(unsafe { (self.api().compute)(self.raw.as_ptr(), nodes.as_ptr(), nodes.len()) })
    }

    fn api(&self) -> &Api {
        // SAFETY: the table lives in the library, which `self.variant` keeps mapped.
        unsafe { self.api.as_ref() }
    }

    fn outcome(&self, code: api::Status) -> Result<(), Error> {
        let kind = match code {
            status::OK => return Ok(()),
            status::UNSUPPORTED => Error::Unsupported,
            status::INVALID => Error::Invalid,
            _ => Error::Failed,
        };
        // SAFETY: the context is live, and its text lasts until its next call.
        let message = unsafe { text((self.api().last_error)(self.raw.as_ptr())) };
        Err(kind(message.unwrap_or_else(|| format!("the variant returned status {code}"))))
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the context is live and is not used again; the library outlives this call.
        unsafe { (self.api().context_free)(self.raw.as_ptr()) }
    }
}

fn with_node(
    op: &str,
    params: &[i32],
    dst: api::Tensor,
    sources: &[Option<api::Tensor>],
    call: impl FnOnce(&api::Node) -> Result<(), Error>,
) -> Result<(), Error> {
    if params.len() > PARAMS || sources.len() > MAX_SOURCES {
        return Err(Error::Invalid(format!("{op}: a node has at most {PARAMS} parameters and {MAX_SOURCES} sources")));
    }
    let name = CString::new(op).map_err(|_| Error::Unsupported(format!("{op:?} is not an operator's name")))?;
    call(&api::Node {
        op: name.as_ptr(),
        params: std::array::from_fn(|index| params.get(index).copied().unwrap_or(0)),
        dst,
        src: std::array::from_fn(|index| {
            sources.get(index).and_then(Option::as_ref).map_or(ptr::null(), ptr::from_ref)
        }),
    })
}
