//! The functions of attributes: `lower(A)`, `bearer(A)` and `sha256(A)`.

use sha2::{Digest, Sha256};
use smallvec::SmallVec;
use unicode_normalization::UnicodeNormalization;

/// NFKC is slow, and can make a text eleven times as long. It shortens one only a few times over, so a text beyond
/// this length cannot be another spelling of a name.
const MAX_NORMALISED_BYTES: usize = 64 << 10;

pub(crate) type Output = SmallVec<[u8; 64]>;

/// A function of one attribute.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Function {
    /// Without surrounding white space, in Unicode NFKC and lower case.
    Lower,
    /// What follows the scheme `Bearer`.
    Bearer,
    /// The SHA-256, in lower-case hex.
    Sha256,
}

impl Function {
    /// Reads `NAME(ARGUMENT)`. The name may be in any letter case.
    pub(crate) fn parse(text: &str) -> Option<(Self, &str)> {
        let (name, argument) = text.strip_suffix(')')?.split_once('(')?;
        let is_named = |function: &Self| function.name().eq_ignore_ascii_case(name.trim_end());
        Some(([Self::Lower, Self::Bearer, Self::Sha256].into_iter().find(is_named)?, argument.trim()))
    }

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Lower => "lower",
            Self::Bearer => "bearer",
            Self::Sha256 => "sha256",
        }
    }
}

pub(crate) fn lower(value: &[u8]) -> Output {
    // Python's `strip` takes the four separators U+001C to U+001F for white space too.
    let is_space = |character: char| character.is_whitespace() || ('\x1c'..='\x1f').contains(&character);
    let text = String::from_utf8_lossy(value);
    // The spaces go first, so that they cannot make a name too long for NFKC.
    let text = text.trim_matches(is_space);
    if text.is_ascii() {
        return text.bytes().map(|byte| byte.to_ascii_lowercase()).collect();
    }
    if text.len() > MAX_NORMALISED_BYTES {
        return text.to_lowercase().into_bytes().into();
    }
    text.nfkc().collect::<String>().trim_matches(is_space).to_lowercase().into_bytes().into()
}

/// Where the credentials start in an `Authorization` value, if its scheme is `Bearer`.
pub(crate) fn bearer_start(value: &[u8]) -> Option<usize> {
    const SCHEME: &[u8] = b"bearer ";
    let (scheme, rest) = value.split_at_checked(SCHEME.len())?;
    let spaces = rest.iter().position(|&byte| byte != b' ')?;
    scheme.eq_ignore_ascii_case(SCHEME).then_some(SCHEME.len() + spaces)
}

pub(crate) fn sha256(value: &[u8]) -> Output {
    let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
    Sha256::digest(value).iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]).collect()
}
