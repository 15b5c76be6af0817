//! A library under test, behind one interface.

use super::buffers::{Buffers, Pointers};
use super::ggml::Ggml;
use crate::protocol::{Refusal, Setup};
use ggml_fat_loader::{Context, Error, Layout, Variant, Verdict};
use ggml_fat_reference::{Case, MAX_SOURCES, Operand};
use ggml_fat_sys::api;
use std::ffi::{CString, c_void};
use std::ptr;

/// The most copies of a node that are computed in one call.
pub(crate) const MAX_BATCH: usize = 64;

/// Computes a case as many times as it is told, up to [`MAX_BATCH`].
pub(crate) type Run<'a> = Box<dyn FnMut(usize) -> Result<(), String> + 'a>;

pub(crate) trait Backend {
    fn description(&self) -> String;

    /// Whether it promises to read nothing past a tensor's end. ggml pads its buffers, so its backends need not.
    fn reads_exactly(&self) -> bool {
        false
    }

    /// The layouts in which the library takes the case's weights, or why it does not take the case. The first is the
    /// plain one and has no name; the last is the one that models get.
    fn layouts(&mut self, case: &Case) -> Result<Vec<String>, String>;

    /// Makes a case ready to run on its buffers, in one of its layouts.
    fn bind<'a>(&'a mut self, case: &Case, buffers: &'a mut Buffers, layout: &str) -> Result<Run<'a>, String>;
}

pub(crate) fn open(setup: &Setup) -> Result<Box<dyn Backend>, Refusal> {
    let variant = || {
        Variant::open(&setup.library).map_err(|error| match error {
            Error::Refused { verdict: verdict @ Verdict::Unrunnable(_), .. } => {
                Refusal::Unrunnable(verdict.to_string())
            }
            other => Refusal::Broken(other.to_string()),
        })
    };
    match variant() {
        Ok(variant) if variant.release().is_some() && !setup.through_ggml => {
            Ok(Box::new(Direct(variant.context(setup.threads).map_err(|error| Refusal::Broken(error.to_string()))?)))
        }
        // One of upstream's may load once its libggml-base has.
        Err(refusal) if setup.base.is_none() || matches!(refusal, Refusal::Unrunnable(_)) => Err(refusal),
        _ => Ok(Box::new(Ggml::open(setup, variant)?)),
    }
}

/// One of our variants, through `ggml_fat_api`.
struct Direct(Context);

impl Backend for Direct {
    fn description(&self) -> String {
        format!("ggml-fat {}", self.0.variant().release().unwrap_or_default())
    }

    fn reads_exactly(&self) -> bool {
        true
    }

    fn layouts(&mut self, case: &Case) -> Result<Vec<String>, String> {
        let layout = |&Operand { dtype, ne, nb }: &Operand| Layout { dtype, ne: ne.map(|size| size as i64), nb };
        let sources = case.src.map(|source| source.as_ref().map(layout));
        self.0.supports(&case.op, &case.params, &layout(&case.dst), &sources).map_err(|error| error.to_string())?;
        Ok(vec![String::new()])
    }

    fn bind<'a>(&'a mut self, case: &Case, buffers: &'a mut Buffers, _: &str) -> Result<Run<'a>, String> {
        let tensor = |operand: Operand, data: *mut c_void| api::Tensor {
            data,
            size: operand.bytes(),
            dtype: operand.dtype.number(),
            ne: operand.ne.map(|size| size as i64),
            nb: operand.nb,
        };
        let Pointers { src, dst } = buffers.pointers();
        let sources: [_; MAX_SOURCES] = std::array::from_fn(|index| Some(tensor(case.src[index]?, src[index])));
        let op = CString::new(case.op.as_str()).map_err(|error| error.to_string())?;
        let (params, dst) = (case.params, tensor(case.dst, dst));
        Ok(Box::new(move |count| {
            let src = sources.each_ref().map(|source| source.as_ref().map_or(ptr::null(), ptr::from_ref));
            let nodes = vec![api::Node { op: op.as_ptr(), params, dst, src }; count];
            // SAFETY: each tensor is a buffer of its size, which stays borrowed for as long as this closure lives.
            unsafe { self.0.compute_raw(&nodes) }.map_err(|error| error.to_string())
        }))
    }
}
