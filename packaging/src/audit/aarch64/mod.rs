//! Reading 64-bit Arm instructions.

mod extensions;

pub use extensions::Extension;

use super::code::{Code, Function, Instruction};
use std::collections::BTreeMap;

/// `br x17`, which ends each stub that calls through a slot.
pub const STUB_END: u32 = 0xd61f_0220;

/// The signed number in `width` bits from bit `from`.
fn signed(word: u32, from: u32, width: u32) -> i64 {
    ((word << (32 - from - width)) as i32 >> (32 - width)).into()
}

/// How far a direct call or jump goes.
fn branch(word: u32) -> Option<i64> {
    let (from, width) = match word >> 24 {
        top if top & 0x7c == 0x14 => (0, 26),
        top if top == 0x54 || top & 0x7e == 0x34 => (5, 19),
        top if top & 0x7e == 0x36 => (5, 14),
        _ => return None,
    };
    Some(4 * signed(word, from, width))
}

impl Code {
    /// With LSE on, a compiler writes no exclusive loads; a file that dispatches has them, or calls routines that do.
    pub fn is_mostly_lse(&self) -> bool {
        let with = |wanted| {
            let uses = |instruction| matches!(instruction, Instruction::Aarch64(extension, _) if extension == wanted);
            self.functions.values().filter(|function| function.has(uses)).count()
        };
        with(Extension::Lse) > 2 * with(Extension::Exclusive)
    }
}

impl Function {
    /// Decodes the function at `start`. `slots` has the value of each pointer that leads back into the file.
    pub fn read_aarch64(&mut self, bytes: &[u8], start: u64, slots: &BTreeMap<u64, u64>) {
        // An address takes two instructions, so this follows what each register holds, in the order of the code.
        let (mut held, mut previous) = ([None::<u64>; 32], 0);
        for (index, word) in (0..).zip(bytes.as_chunks().0) {
            let (word, address) = (u32::from_le_bytes(*word), start.wrapping_add(4 * index));
            // The compilers' own atomic routines test a flag in w16 first, and else take the baseline's way.
            let is_guarded = |extension| extension == Extension::Lse && previous & 0xff00_001f == 0x3400_0010;
            if let Some(extension) = Extension::of(word).filter(|&extension| !is_guarded(extension)) {
                self.note(Instruction::Aarch64(extension, word), address);
            }
            previous = word;
            // No instruction has these groups, but for `udf`, which pads.
            self.is_garbled |= word >> 25 & 0xd == 1 || word & 0x9e00_0000 == 0 && word >> 16 != 0;

            let (to, base, offset) = (word as usize & 31, held[word as usize >> 5 & 31], u64::from(word >> 10 & 0xfff));
            let near = signed(word, 5, 19) << 2 | i64::from(word >> 29 & 3);
            if let Some(far) = branch(word) {
                let target = address.wrapping_add_signed(far);
                self.calls.extend((target.wrapping_sub(start) >= bytes.len() as u64).then_some(target));
            } else if word & 0xffdf_fc1f == 0xd61f_0000 {
                self.calls.extend(base);
            } else if word & 0x9f00_0000 == 0x9000_0000 {
                held[to] = Some((address & !0xfff).wrapping_add_signed(near << 12));
            } else if word & 0x9f00_0000 == 0x1000_0000 {
                held[to] = Some(address.wrapping_add_signed(near));
                self.refers_to.extend(held[to]);
            } else if word & 0xffc0_0000 == 0x9100_0000 {
                held[to] = base.map(|base| base.wrapping_add(offset));
                self.refers_to.extend(held[to]);
            } else if word & 0xffc0_0000 == 0xf940_0000 {
                let slot = base.map(|base| base.wrapping_add(8 * offset));
                held[to] = slot.and_then(|slot| slots.get(&slot).copied());
                self.refers_to.extend(slot);
                self.mentions.extend(held[to]);
            } else if word >> 26 & 7 == 4 || word >> 25 & 7 == 5 || word & 0x0e40_0000 == 0x0840_0000 {
                // Other integer arithmetic, and other loads.
                held[to] = None;
            }
            held[31] = None;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(words: &[u32], slots: &[(u64, u64)]) -> Function {
        let bytes: Vec<_> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        let mut function = Function::default();
        function.read_aarch64(&bytes, 0x1_0100, &slots.iter().copied().collect());
        function
    }

    #[test]
    fn instructions_belong_to_their_extensions() {
        use Extension::{Bf16, DotProd, Fp16, I8mm, Lse, Rcpc, Sme, Sve};
        for (text, word, extension) in [
            ("fcvtl v0.4s, v1.4h", 0x0e21_7820, None),
            ("fcvt s0, h1", 0x1ee2_4020, None),
            ("fmla v0.4s, v1.4s, v2.s[1]", 0x4fa2_1020, None),
            ("paciasp", 0xd503_233f, None),
            ("fmla v0.8h, v1.8h, v2.8h", 0x4e42_0c20, Some(Fp16)),
            ("fadd h0, h1, h2", 0x1ee2_2820, Some(Fp16)),
            ("sdot v0.4s, v1.16b, v2.16b", 0x4e82_9420, Some(DotProd)),
            ("sdot v0.4s, v1.16b, v2.4b[3]", 0x4fa2_e820, Some(DotProd)),
            ("smmla v0.4s, v1.16b, v2.16b", 0x4e82_a420, Some(I8mm)),
            ("bfdot v0.4s, v1.8h, v2.8h", 0x6e42_fc20, Some(Bf16)),
            ("ldadd w0, w1, [x2]", 0xb820_0041, Some(Lse)),
            ("ldapr x0, [x1]", 0xf8bf_c020, Some(Rcpc)),
            ("ptrue p0.s", 0x2598_e3e0, Some(Sve)),
            ("smstart", 0xd503_477f, Some(Sme)),
        ] {
            assert_eq!(Extension::of(word), extension, "{text}");
        }
    }

    #[test]
    fn an_atomic_behind_the_compilers_flag_is_not_a_use() {
        let (cbz_w16, cbz_w0, ldadd) = (0x3400_0070, 0x3400_0060, 0xb820_0041);
        assert!(read(&[cbz_w16, ldadd], &[]).uses.is_empty());
        assert_eq!(read(&[cbz_w0, ldadd], &[]).uses.len(), 1);
    }

    #[test]
    fn calls_and_addresses_are_followed() {
        // bl .-0x100; b .+4; adrp x16, .+0x1000; ldr x17, [x16, #16]; add x16, x16, #16; br x17
        let words = [0x97ff_ffc0, 0x1400_0001, 0xb000_0010, 0xf940_0a11, 0x9100_4210, STUB_END];
        let function = read(&words, &[(0x1_1010, 0x500)]);
        assert_eq!((function.calls, function.refers_to), (vec![0x1_0000, 0x500], vec![0x1_1010; 2]));
        // adrp x16, .+0x1000; mov x16, x0; add x16, x16, #16
        assert!(read(&[0xb000_0010, 0xaa00_03f0, 0x9100_4210], &[]).refers_to.is_empty());
    }
}
