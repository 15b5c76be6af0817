//! Which part of a model's layer a stage belongs to, going by its operators and by the names that GGUF gives weights.

use super::recording::Stage;

pub(super) const CACHE: &str = "Attention: the cache";

/// The first whose word is in the weights' name.
const BY_WEIGHTS: [(&str, &str); 14] = [
    ("_exps", "Experts"),
    ("ffn_gate_inp", "Choosing experts"),
    ("_shexp", "Shared expert"),
    ("ffn_", "Feed-forward"),
    ("mlp", "Feed-forward"),
    ("channel_mix", "Feed-forward"),
    ("ssm_", "Recurrence: weights"),
    ("time_mix", "Recurrence: weights"),
    ("shortconv", "Recurrence: weights"),
    ("attn", "Attention: weights"),
    ("output", "Output"),
    ("token_embd", "Output"),
    ("cache_", CACHE),
    ("kq", CACHE),
];

/// The first whose word is in one of the operators' names.
const BY_OPERATOR: [(&str, &str); 14] = [
    ("FLASH_ATTN", CACHE),
    ("MUL_MAT_ID", "Experts"),
    ("SSM_", "Recurrence: the state"),
    ("DELTA_NET", "Recurrence: the state"),
    ("RWKV", "Recurrence: the state"),
    ("LINEAR_ATTN", "Recurrence: the state"),
    ("CONV", "Convolution"),
    ("IM2COL", "Convolution"),
    ("SOFT_MAX", "Softmax"),
    ("MUL_MAT", "Other products"),
    ("NORM", "Norms"),
    ("ROPE", "Positions"),
    ("_ROWS", "Copies"),
    ("CPY", "Copies"),
];

impl Stage {
    pub(super) fn has(&self, word: &str) -> bool {
        self.operators.iter().any(|operator| operator.contains(word))
    }

    pub(super) fn part(&self) -> &'static str {
        let named = BY_WEIGHTS.iter().find(|(word, _)| self.has("MUL_MAT") && self.tensor.contains(word));
        // Attention that is spelled out as products has no weights.
        let spelled = (self.has("MUL_MAT") && self.has("SOFT_MAX")).then_some(CACHE);
        let by_operator = || BY_OPERATOR.iter().find(|(word, _)| self.has(word)).map(|&(_, part)| part);
        named.map(|&(_, part)| part).or(spelled).or_else(by_operator).unwrap_or("Everything else")
    }
}
