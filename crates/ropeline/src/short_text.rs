//! The text that a decision carries: its rule's name, and the names of its shadow rules.
//!
//! Short text is copied, so that threads do not contend for a reference count. `SmolStr` does that too, but it is
//! copied as one byte and then 23. Reading those back as words stalls the processor, which took an eighth of a check.

use std::sync::Arc;
use std::{fmt, ops};

const MAX_INLINE_BYTES: usize = 23;

#[derive(Clone, Default)]
pub(crate) struct ShortText {
    /// The text, and in the last byte its length.
    inline: [u8; MAX_INLINE_BYTES + 1],
    /// The text, if it does not fit there.
    long: Option<Arc<String>>,
}

impl From<&str> for ShortText {
    fn from(text: &str) -> Self {
        if text.len() > MAX_INLINE_BYTES {
            return Self { long: Some(Arc::new(text.into())), ..Self::default() };
        }
        let mut inline = [0; MAX_INLINE_BYTES + 1];
        inline[..text.len()].copy_from_slice(text.as_bytes());
        inline[MAX_INLINE_BYTES] = text.len() as u8;
        Self { inline, long: None }
    }
}

impl ShortText {
    #[inline]
    pub(crate) fn as_str(&self) -> &str {
        match &self.long {
            Some(long) => long,
            None => str::from_utf8(&self.inline[..self.inline[MAX_INLINE_BYTES].into()]).unwrap_or_default(),
        }
    }
}

impl ops::Deref for ShortText {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        self.as_str()
    }
}

impl fmt::Debug for ShortText {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_of_any_length_comes_back_whole() {
        for text in (0..30).flat_map(|length| ["a".repeat(length), "é".repeat(length)]) {
            assert_eq!(ShortText::from(&*text).clone().as_str(), text);
        }
    }
}
