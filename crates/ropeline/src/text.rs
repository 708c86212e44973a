//! Showing users' text to people: it stays text, and secrets stay secret.

const MOST_SHOWN: usize = 100;

/// Escapes control and direction characters, and cuts what is too long for a line.
pub fn printable(text: &str) -> String {
    let mut shown = String::new();
    for (index, character) in text.chars().enumerate() {
        match character {
            _ if index == MOST_SHOWN => return shown + "…",
            '"' | '\'' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown
}

/// A user's text in backticks, safe for a terminal and short enough for one line.
pub(crate) fn quoted(text: &str) -> String {
    format!("`{}`", printable(text))
}

/// Keeps at most a quarter of a secret: enough to tell two apart, and not to use one.
pub fn masked(secret: &str) -> String {
    let characters: Vec<char> = secret.chars().collect();
    let kept = (characters.len() / 4).min(8);
    let (head, tail) = (&characters[..kept / 2], &characters[characters.len() - kept.div_ceil(2)..]);
    printable(&head.iter().chain(&['…']).chain(tail).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_cannot_reach_a_terminal() {
        assert_eq!(printable("a\x1b[2J\n\u{202e}\"é"), "a\\u{1b}[2J\\n\\u{202e}\"é");
        assert_eq!(printable(&"x".repeat(500)).chars().count(), MOST_SHOWN + 1);
    }

    #[test]
    fn a_secret_is_never_shown_whole() {
        assert_eq!(masked("abc"), "…");
        assert_eq!(masked("k-19"), "…9");
        assert_eq!(masked("sk-live-0123456789abcdefghijklmnopqrstuv"), "sk-l…stuv");
    }
}
