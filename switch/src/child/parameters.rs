//! Setting llama.cpp's parameters, whose structs gain and lose fields from month to month.
//!
//! A field is found by the default values of its neighbours. If those are not there, the setting is refused, never guessed.

use crate::Attention;
use ggml_fat_loader::DType;
use ggml_fat_sys::types::Handle;
use std::ffi::c_char;
use std::mem::MaybeUninit;

const WORDS: usize = 256;

/// A struct of parameters that is taken from the library and handed back. Every C calling convention returns and passes
/// so large a struct in memory, where spare room at its end is harmless.
#[repr(C, align(8))]
#[derive(Clone, Copy)]
pub(super) struct Opaque([MaybeUninit<i32>; WORDS]);

/// `llama_model_tensor_buft_override`.
#[repr(C)]
pub(super) struct Override {
    pub pattern: *const c_char,
    pub buffer_type: Handle,
}

fn unknown(what: &str) -> String {
    format!("this llama.cpp's parameters have a form that is unknown, so {what} cannot be set; upgrade ggml-fat")
}

impl Opaque {
    /// The first word at which `values` lie, among the first `within`; none of them stands for any value.
    fn find(&self, values: &[Option<i32>], within: usize) -> Option<usize> {
        // SAFETY: the library has written these words, and a volatile read takes its padding as it lies.
        let word = |index: usize| unsafe { self.0[index].as_ptr().read_volatile() };
        let is_at =
            |start: &usize| values.iter().enumerate().all(|(at, value)| value.is_none_or(|it| it == word(start + at)));
        (0..within).find(is_at)
    }

    fn set(&mut self, index: usize, value: i32) {
        self.0[index].write(value);
    }

    /// `llama_model_params` starts with two null pointers, the GPU's layers, and the mode that splits by layer.
    fn check_model(&self, what: &str) -> Result<(), String> {
        self.find(&[Some(0), Some(0), Some(0), Some(0), None, Some(1)], 1).map(drop).ok_or_else(|| unknown(what))
    }

    /// Sets, in a model's parameters, how many layers go to the GPU and a list of where tensors go, which ends in nulls.
    pub fn set_split(&mut self, gpu_layers: Option<u32>, overrides: *const Override) -> Result<(), String> {
        self.check_model("the split")?;
        gpu_layers.inspect(|&layers| self.set(4, layers.min(i32::MAX as u32) as i32));
        // SAFETY: the second pointer lies inside the struct, and is aligned.
        unsafe { std::ptr::from_mut(self).cast::<*const Override>().add(1).write(overrides) };
        Ok(())
    }

    /// Sets, in a context's parameters, the tokens of the whole context and of one batch, and the number of sequences.
    pub fn set_sizes(&mut self, context: usize, batch: usize, sequences: usize) -> Result<(), String> {
        const DEFAULTS: [i32; 4] = [512, 2048, 512, 1];
        let sizes = [context, batch, batch, sequences].into_iter().zip(DEFAULTS);
        let sizes = sizes.map(|(size, least)| {
            i32::try_from(size).map(|size| size.max(least)).map_err(|_| "the context is too large")
        });
        let sizes: Vec<_> = sizes.collect::<Result<_, _>>()?;
        if sizes != DEFAULTS {
            self.find(&DEFAULTS.map(Some), 1).ok_or_else(|| unknown("the context's size"))?;
            sizes.into_iter().enumerate().for_each(|(index, size)| self.set(index, size));
        }
        Ok(())
    }

    /// Sets flash attention and the cache's type in a context's parameters.
    pub fn set_attention(&mut self, attention: Attention) -> Result<(), String> {
        let (unset, half, null) = (Some(-1), Some(DType::F16.number() as i32), Some(0));
        // Four kinds in a row are left to the model: of RoPE's scaling, pooling, attention and flash attention.
        let kinds = self.find(&[unset; 4], 24).ok_or_else(|| unknown("flash attention"))?;
        // The types of keys and values lie between two callbacks.
        let types =
            self.find(&[null, null, half, half, null, null], 40).ok_or_else(|| unknown("the cache's type"))? + 2;
        self.set(kinds + 3, attention.flash.into());
        if attention.quantized_cache {
            (types..types + 2).for_each(|index| self.set(index, DType::Q8_0.number() as i32));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn opaque(words: &[i32]) -> Opaque {
        Opaque(std::array::from_fn(|index| MaybeUninit::new(words.get(index).copied().unwrap_or(7))))
    }

    #[test]
    fn fields_are_found_wherever_a_version_has_them_and_never_guessed() {
        let attention = Attention { flash: true, quantized_cache: true };
        for added in [&[][..], &[0, 0], &[0, 0, 1, 0]] {
            let context = |sizes: [i32; 4], flash, cache| {
                [&sizes[..], added, &[4, 4, -1, -1, -1, flash], &[0; 12], &[cache, cache, 0, 0, 0, 0]].concat()
            };
            let mut found = opaque(&context([512, 2048, 512, 1], -1, 1));
            found.set_sizes(4096, 0, 2).and_then(|()| found.set_attention(attention)).unwrap();
            let expected: Vec<_> = context([4096, 2048, 512, 2], 1, 8).into_iter().map(Some).collect();
            assert_eq!(found.find(&expected, 1), Some(0));
        }
        let mut other = opaque(&[]);
        assert!(other.set_sizes(256, 0, 1).is_ok() && other.set_sizes(4096, 0, 1).is_err());
        assert!(other.set_attention(attention).is_err() && other.set_split(Some(1), std::ptr::null()).is_err());
    }
}
