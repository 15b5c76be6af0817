//! How each ggml version numbers its operators. Upstream's case files hold these numbers.

use std::{fmt, str::FromStr};

/// Every operator in the order of ggml's enum. `+V` marks the version that added one, `-V` the one that dropped it.
const OPERATORS: &str = "NONE DUP ADD ADD_ID ADD1-1.1 ACC SUB MUL DIV SQR SQRT LOG SIN COS SUM SUM_ROWS CUMSUM+0.9.5 \
    MEAN ARGMAX COUNT_EQUAL REPEAT REPEAT_BACK CONCAT SILU_BACK NORM RMS_NORM RMS_NORM_BACK GROUP_NORM L2_NORM MUL_MAT \
    MUL_MAT_ID OUT_PROD SCALE SET CPY CONT RESHAPE VIEW PERMUTE TRANSPOSE GET_ROWS GET_ROWS_BACK SET_ROWS DIAG \
    DIAG_MASK_INF-1.1 DIAG_MASK_ZERO-1.1 SOFT_MAX SOFT_MAX_BACK ROPE ROPE_BACK CLAMP CONV_TRANSPOSE_1D IM2COL \
    IM2COL_BACK IM2COL_3D COL2IM_1D+0.15 CONV_2D CONV_3D CONV_2D_DW CONV_TRANSPOSE_2D POOL_1D POOL_2D POOL_2D_BACK \
    UPSCALE PAD PAD_REFLECT_1D ROLL ARANGE TIMESTEP_EMBEDDING ARGSORT TOP_K+0.9.5 LEAKY_RELU TRI+0.9.5 FILL+0.9.5 \
    FLASH_ATTN_EXT FLASH_ATTN_BACK SSM_CONV SSM_SCAN WIN_PART WIN_UNPART GET_REL_POS ADD_REL_POS RWKV_WKV6 \
    GATED_LINEAR_ATTN RWKV_WKV7 SOLVE_TRI+0.9.5 GATED_DELTA_NET+0.9.8-0.12 GATED_DELTA_NET_OLDEST_FIRST+0.12-0.15 \
    GATED_DELTA_NET+0.15 LIGHTNING_INDEXER+0.17 DSV4_HC_COMB+0.17 DSV4_HC_PRE+0.17 DSV4_HC_POST+0.17 TOP_K_MASK+1.1 \
    UNARY MAP_CUSTOM1 MAP_CUSTOM2 MAP_CUSTOM3 CUSTOM CROSS_ENTROPY_LOSS CROSS_ENTROPY_LOSS_BACK OPT_STEP_ADAMW \
    OPT_STEP_SGD GLU SLEEP+1.1 SIGMOID_BACK+1.1";
const UNARY: &str = "ABS SGN NEG STEP TANH ELU RELU SIGMOID GELU GELU_QUICK SILU HARDSWISH HARDSIGMOID EXP EXPM1+0.9.5 \
    SOFTPLUS+0.9.5 GELU_ERF XIELU+0.9.5 FLOOR+0.9.5 CEIL+0.9.5 ROUND+0.9.5 TRUNC+0.9.5";
const GLU: &str = "REGLU GEGLU SWIGLU SWIGLU_OAI GEGLU_ERF GEGLU_QUICK SWIGLU_CLAMP+0.22";

/// The operators that pick one of several kinds by parameter 0.
const FAMILIES: [(&str, &str); 2] = [("UNARY", UNARY), ("GLU", GLU)];

/// A ggml version whose operator numbers are known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Version([u32; 3]);

impl Version {
    /// The last version of each numbering, newest first.
    pub(crate) const DISTINCT: [Self; 7] = [
        Self([1, 1, 0]),
        Self([0, 29, 0]),
        Self([0, 16, 0]),
        Self([0, 14, 0]),
        Self([0, 11, 0]),
        Self([0, 9, 7]),
        Self([0, 9, 4]),
    ];

    fn parse(text: &str) -> Option<Self> {
        let parts: Vec<u32> = text.split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?;
        match parts[..] {
            [major, minor] => Some(Self([major, minor, 0])),
            [major, minor, patch] => Some(Self([major, minor, patch])),
            _ => None,
        }
    }

    fn names(self, table: &'static str) -> Vec<&'static str> {
        let reached = |version| Self::parse(version).is_some_and(|version| self >= version);
        let present = |entry: &'static str| {
            let (entry, dropped) = entry.split_once('-').map_or((entry, false), |(rest, at)| (rest, reached(at)));
            let (name, added) = entry.split_once('+').map_or((entry, true), |(name, at)| (name, reached(at)));
            (added && !dropped).then_some(name)
        };
        table.split_whitespace().filter_map(present).collect()
    }

    pub(crate) fn numbering(self) -> Numbering {
        Numbering {
            version: self,
            operators: self.names(OPERATORS),
            families: FAMILIES.map(|(family, kinds)| (family, self.names(kinds))),
        }
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let known = |version: &Self| (Self([0, 9, 1])..Self([0, 30, 0])).contains(version) || version.0[..2] == [1, 1];
        Self::parse(text.trim_start_matches(['v', 'V']))
            .filter(known)
            .ok_or_else(|| format!("operator numbers are known for ggml 0.9.1 to 0.29 and 1.1, not for `{text}`"))
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            [major, minor, 0] => write!(f, "{major}.{minor}"),
            [major, minor, patch] => write!(f, "{major}.{minor}.{patch}"),
        }
    }
}

/// One version's numbers.
pub(crate) struct Numbering {
    pub version: Version,
    operators: Vec<&'static str>,
    families: [(&'static str, Vec<&'static str>); 2],
}

impl Numbering {
    /// The name of operator `number`, or of its kind `param0` if it has kinds.
    pub(crate) fn name(&self, number: usize, param0: i32) -> Result<&'static str, String> {
        let name = *self.operators.get(number).ok_or_else(|| format!("there is no operator {number}"))?;
        match self.families.iter().find(|(family, _)| *family == name) {
            None => Ok(name),
            Some((_, kinds)) => usize::try_from(param0)
                .ok()
                .and_then(|kind| kinds.get(kind).copied())
                .ok_or_else(|| format!("there is no {name} operator of kind {param0}")),
        }
    }

    /// An operator's number, and its kind if it is one of a family.
    pub(crate) fn number(&self, name: &str) -> Option<(usize, Option<i32>)> {
        let find = |names: &[&str], name: &str| names.iter().position(|known| *known == name);
        let in_family = |(family, kinds): &(&str, Vec<&str>)| {
            Some((find(&self.operators, family)?, Some(find(kinds, name)? as i32)))
        };
        self.families.iter().find_map(in_family).or_else(|| Some((find(&self.operators, name)?, None)))
    }
}

fn bare_names(table: &'static str) -> impl Iterator<Item = &'static str> {
    table.split_whitespace().filter_map(|entry| entry.split(['+', '-']).next())
}

/// `UNARY` or `GLU`, if `name` is one of their kinds.
pub(crate) fn family(name: &str) -> Option<&'static str> {
    FAMILIES.iter().find(|(_, kinds)| bare_names(kinds).any(|kind| kind == name)).map(|(family, _)| *family)
}

/// Whether ggml numbers the operator after `GLU`, which was long the last.
pub(crate) fn follows_glu(name: &str) -> bool {
    bare_names(OPERATORS).skip_while(|&op| op != "GLU").skip(1).any(|op| op == name)
}

/// Whether the operator only describes a view, and computes nothing.
pub(crate) fn is_view(name: &str) -> bool {
    matches!(name, "NONE" | "RESHAPE" | "VIEW" | "PERMUTE" | "TRANSPOSE")
}

/// Every operator that computes something in any known version, families by their kinds. Names may repeat.
pub(crate) fn all_operators() -> impl Iterator<Item = &'static str> {
    let computes = |name: &&str| !is_view(name) && FAMILIES.iter().all(|(family, _)| family != name);
    [OPERATORS, UNARY, GLU].into_iter().flat_map(bare_names).filter(computes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_move_between_versions() {
        let number = |version: &str, name| version.parse::<Version>().unwrap().numbering().number(name);
        assert_eq!(number("0.9.1", "MUL_MAT"), Some((28, None)));
        assert_eq!(number("0.27", "MUL_MAT"), Some((29, None)));
        assert_eq!(number("1.1.1", "MUL_MAT"), Some((28, None)));
        assert_eq!(number("0.27.0", "FLASH_ATTN_EXT"), Some((74, None)));
        assert_eq!(number("v0.27", "SWIGLU"), Some((100, Some(2))));
        assert_eq!(number("0.9.4", "GELU_ERF"), Some((80, Some(14))));
        assert_eq!(number("0.13", "GATED_DELTA_NET_OLDEST_FIRST"), number("0.11", "GATED_DELTA_NET"));
        assert_eq!(number("1.1", "DIAG_MASK_INF"), None);
    }

    #[test]
    fn unknown_versions_are_refused() {
        for text in ["0.8", "1.0", "2.0", "27", "x"] {
            assert!(text.parse::<Version>().is_err(), "{text}");
        }
    }
}
