//! `ggml_fat_api`: the engine with no ggml in the process.

use crate::{RELEASE, Variant, guarded};
use ggml_fat_engine::{Engine, Error, Failure, Kernels, Node, Op, Pool, PoolOptions, Storage, Tensor};
use ggml_fat_formats::DType;
use ggml_fat_sys::api::{self as c, Api, Status, status};
use std::ffi::{CStr, CString, c_char};
use std::ptr;
use std::sync::OnceLock;

struct Table {
    api: Api,
    kernels: &'static dyn Kernels,
    /// The text that `api.tier` points to.
    _tier: CString,
}

static TABLE: OnceLock<Table> = OnceLock::new();

pub(crate) fn table(variant: Variant, version: u32) -> Option<&'static Api> {
    let kernels = (variant.0.kernels)().filter(|_| version == c::VERSION)?;
    let table = TABLE.get_or_init(|| {
        let tier = CString::new(variant.0.tier.name).unwrap_or_default();
        let api = Api {
            version,
            size: size_of::<Api>() as u32,
            tier: tier.as_ptr(),
            release: RELEASE.as_ptr(),
            context_new,
            context_free,
            last_error,
            supports,
            compute,
            op_name,
            type_name,
        };
        Table { api, kernels, _tier: tier }
    });
    Some(&table.api)
}

struct Context {
    engine: Engine,
    pool: Pool,
    error: CString,
}

/// A failed call.
struct Fault(Status, String);

impl Fault {
    fn invalid(cause: &str) -> Self {
        Self(status::INVALID, cause.to_owned())
    }

    /// Says where the fault is.
    fn within(self, place: impl std::fmt::Display) -> Self {
        Self(self.0, format!("{place}: {}", self.1))
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let status = match error {
            Error::Unsupported(_) | Error::MissingSource(_) | Error::UnknownSource(_) | Error::UnknownParameter(_) => {
                status::UNSUPPORTED
            }
            Error::Invalid(_) | Error::OutOfRange { .. } => status::INVALID,
            Error::OutOfMemory(_) => status::OUT_OF_MEMORY,
            _ => status::INTERNAL,
        };
        Self(status, error.to_string())
    }
}

/// Reads a view. Its data is checked only `for_compute`.
fn read_tensor(tensor: &c::Tensor, for_compute: bool) -> Result<Tensor, Fault> {
    let dtype = DType::from_number(tensor.dtype)
        .ok_or_else(|| Fault(status::UNSUPPORTED, format!("type {} is unknown", tensor.dtype)))?;
    // SAFETY: the caller vouches for `size` bytes, and a view that reaches further is not computed.
    let view = unsafe { Tensor::new(tensor.data, dtype, tensor.ne, tensor.nb) }?;
    if for_compute && view.extent() > tensor.size {
        return Err(Fault::invalid(&format!(
            "the view spans {} bytes, and its buffer has {}",
            view.extent(),
            tensor.size
        )));
    }
    Ok(view)
}

/// # Safety
/// The node's pointers are null or valid.
unsafe fn read_node(from: &c::Node, for_compute: bool) -> Result<Node, Fault> {
    if from.op.is_null() {
        return Err(Fault::invalid("the operator's name is null"));
    }
    // SAFETY: the name is a C string.
    let name = unsafe { CStr::from_ptr(from.op) }.to_string_lossy();
    let op = Op::named(&name).ok_or_else(|| Fault(status::UNSUPPORTED, format!("operator {name} is unknown")))?;
    let dst = read_tensor(&from.dst, for_compute).map_err(|fault| fault.within(format_args!("{name}: result")))?;
    let mut node = Node::new(op, from.params, dst);
    for (index, source) in from.src.iter().enumerate() {
        // SAFETY: a source is null or valid.
        if let Some(source) = unsafe { source.as_ref() } {
            // There are no buffers here to tell by, so what a product multiplies by counts as weights.
            let storage = if index == 0 && op.is_product() { Storage::Weights } else { Storage::Data };
            let source = read_tensor(source, for_compute).map(|source| source.stored_as(storage));
            node.set_source(index, source.map_err(|fault| fault.within(format_args!("{name}: source {index}")))?);
        }
    }
    Ok(node)
}

/// Runs a call, and keeps its error's text.
///
/// # Safety
/// `context` is null, or came from [`context_new`] and is in no other call.
unsafe fn call(context: *mut c::Context, work: impl FnOnce(&mut Context) -> Result<(), Fault>) -> Status {
    // SAFETY: the caller's promise.
    let Some(context) = (unsafe { context.cast::<Context>().as_mut() }) else { return status::INVALID };
    match guarded(None, || Some(work(context))).unwrap_or_else(|| Err(Error::Internal.into())) {
        Ok(()) => status::OK,
        Err(Fault(status, text)) => {
            context.error = CString::new(text).unwrap_or_default();
            status
        }
    }
}

unsafe extern "C" fn context_new(threads: u32) -> *mut c::Context {
    guarded(ptr::null_mut(), || {
        let Some(table) = TABLE.get() else { return ptr::null_mut() };
        let threads = if threads == 0 { usize::MAX } else { threads as usize };
        let pool = Pool::new(PoolOptions { threads, ..PoolOptions::default() });
        let context = Context { engine: Engine::new(table.kernels), pool, error: CString::default() };
        Box::into_raw(Box::new(context)).cast()
    })
}

unsafe extern "C" fn context_free(context: *mut c::Context) {
    if !context.is_null() {
        // SAFETY: it came from `context_new`, and the caller gives it up.
        guarded((), || drop(unsafe { Box::from_raw(context.cast::<Context>()) }));
    }
}

unsafe extern "C" fn last_error(context: *const c::Context) -> *const c_char {
    // SAFETY: it is null or came from `context_new`.
    unsafe { context.cast::<Context>().as_ref() }.map_or(c"the context is null", |context| &context.error).as_ptr()
}

unsafe extern "C" fn supports(context: *mut c::Context, node: *const c::Node) -> Status {
    // SAFETY: the caller's pointers are null or valid.
    unsafe {
        call(context, |_| {
            let node = read_node(node.as_ref().ok_or_else(|| Fault::invalid("the node is null"))?, false)?;
            node.check().map_err(|error| Fault::from(error).within(node.op.name()))
        })
    }
}

unsafe extern "C" fn compute(context: *mut c::Context, nodes: *const c::Node, count: usize) -> Status {
    let place = |fault: Fault, index: usize| if count > 1 { fault.within(format_args!("node {index}")) } else { fault };
    let work = |context: &mut Context| {
        if nodes.is_null() && count > 0 {
            return Err(Fault::invalid("the nodes are null"));
        }
        let Context { engine, pool, .. } = context;
        engine.begin();
        // The nodes before a malformed one are still computed.
        let read = (0..count).try_for_each(|index| {
            // SAFETY: there are `count` nodes, whose pointers are null or valid.
            let node = unsafe { read_node(&*nodes.add(index), true) };
            node.and_then(|node| Ok(engine.push(&node)?)).map_err(|fault| place(fault, index))
        });
        let outcome = engine.run(pool, pool.capacity(), &crate::plans::PlansOnly);
        let name = |node: usize| engine.plan().nodes()[node].op.name();
        outcome.map_err(|Failure { node, error }| place(Fault::from(error).within(name(node)), node)).and(read)
    };
    // SAFETY: the context is null or came from `context_new`.
    unsafe { call(context, work) }
}

unsafe extern "C" fn op_name(index: usize) -> *const c_char {
    Op::all().nth(index).map_or(ptr::null(), |op| op.c_name().as_ptr())
}

unsafe extern "C" fn type_name(dtype: u32) -> *const c_char {
    static NAMES: OnceLock<Vec<(u32, CString)>> = OnceLock::new();
    let named = |dtype: &DType| (dtype.number(), CString::new(dtype.name()).unwrap_or_default());
    let names = NAMES.get_or_init(|| DType::ALL.iter().map(named).collect());
    names.iter().find(|(number, _)| *number == dtype).map_or(ptr::null(), |(_, name)| name.as_ptr())
}
