//! A scanner of JSON that may be split at any byte. It keeps no text, so its size is fixed, and it checks no syntax.

use memchr::memchr2;

use super::key::Key;

/// Anything deeper is reported under the path to this depth.
const MAX_DEPTH: usize = 12;

/// Hears of the values in a document, each with the way to it.
pub(super) trait Listener {
    /// A string of about this many bytes, once its escapes are undone.
    fn string(&mut self, path: &[Key], length: u64);
    /// The whole part of a number that is not negative.
    fn number(&mut self, path: &[Key], value: u64);
    /// An object begins.
    fn object(&mut self, _path: &[Key]) {}
    /// The outermost object or list has ended.
    fn end(&mut self) {}
}

#[derive(Clone, Copy)]
enum State {
    Between,
    String,
    Escape,
    Number(u64),
    /// The rest of a number, which does not count.
    Ignored,
}

pub(super) struct Scanner {
    state: State,
    path: [Key; MAX_DEPTH],
    depth: usize,
    /// Whether the string that comes next, or is being read, is a member's name.
    is_name: bool,
    /// The start of a name that is split or has an escape.
    name: [u8; Key::TOO_LONG],
    length: u64,
}

impl Scanner {
    pub(super) fn new() -> Self {
        let (path, name) = ([Key::Other; MAX_DEPTH], [0; Key::TOO_LONG]);
        Self { state: State::Between, path, depth: 0, is_name: false, name, length: 0 }
    }

    pub(super) fn scan(&mut self, mut rest: &[u8], listener: &mut impl Listener) {
        while let [byte, after @ ..] = rest {
            rest = match (self.state, *byte) {
                (State::Between, _) => {
                    self.punctuation(*byte, listener);
                    after
                }
                (State::String, _) => self.string(rest, listener),
                (State::Escape, _) => {
                    // The four digits of `\u` count too, and stand for three bytes at most.
                    if *byte == b'u' && !self.is_name {
                        self.length = self.length.saturating_sub(2);
                    }
                    self.state = State::String;
                    after
                }
                (State::Number(value), b'0'..=b'9') => {
                    self.state =
                        State::Number(value.saturating_mul(10).saturating_add(u64::from(byte - b'0')));
                    after
                }
                (State::Number(value), _) => {
                    listener.number(self.path(), value);
                    self.state = State::Ignored;
                    rest
                }
                (State::Ignored, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-') => after,
                (State::Ignored, _) => {
                    self.state = State::Between;
                    rest
                }
            };
        }
    }

    /// Ends a document wherever it stands. A string that is cut short counts as far as it came.
    pub(super) fn cut(&mut self, listener: &mut impl Listener) {
        if matches!(self.state, State::String | State::Escape) && !self.is_name {
            listener.string(self.path(), self.length);
        }
        (self.state, self.depth, self.is_name) = (State::Between, 0, false);
    }

    fn path(&self) -> &[Key] {
        &self.path[..self.depth.min(MAX_DEPTH)]
    }

    /// The last step of the path, unless that is too deep to be kept.
    fn step(&mut self) -> Option<&mut Key> {
        self.path.get_mut(self.depth.checked_sub(1)?)
    }

    #[inline]
    fn punctuation(&mut self, byte: u8, listener: &mut impl Listener) {
        match byte {
            b'"' => (self.state, self.length) = (State::String, 0),
            b'{' => {
                listener.object(self.path());
                self.enter(Key::Other);
            }
            b'[' => self.enter(Key::Item),
            b'}' | b']' => {
                if self.depth == 1 {
                    listener.end();
                }
                (self.depth, self.is_name) = (self.depth.saturating_sub(1), false);
            }
            b',' => self.is_name = self.step().is_some_and(|step| *step != Key::Item),
            b'0'..=b'9' => self.state = State::Number(u64::from(byte - b'0')),
            b'-' => self.state = State::Ignored,
            _ => {}
        }
    }

    fn enter(&mut self, first: Key) {
        self.depth = self.depth.saturating_add(1);
        self.is_name = self.step().map(|step| *step = first).is_some() && first != Key::Item;
    }

    /// Reads a string up to its end or its next escape, and returns what follows.
    #[inline]
    fn string<'a>(&mut self, rest: &'a [u8], listener: &mut impl Listener) -> &'a [u8] {
        let Some(stop) = memchr2(b'"', b'\\', rest) else {
            self.keep(rest);
            return &[];
        };
        if rest[stop] == b'\\' {
            self.keep(&rest[..=stop]);
            self.state = State::Escape;
            return &rest[stop + 1..];
        }
        if self.is_name {
            let key = if self.length == 0 {
                Key::named(&rest[..stop])
            } else {
                self.keep(&rest[..stop]);
                Key::named(&self.name[..self.kept()])
            };
            self.step().into_iter().for_each(|step| *step = key);
        } else {
            listener.string(self.path(), self.length + stop as u64);
        }
        (self.state, self.is_name) = (State::Between, false);
        &rest[stop + 1..]
    }

    fn keep(&mut self, piece: &[u8]) {
        if self.is_name {
            let kept = self.kept();
            self.name[kept..].iter_mut().zip(piece).for_each(|(place, byte)| *place = *byte);
        }
        self.length += piece.len() as u64;
    }

    fn kept(&self) -> usize {
        self.length.min(Key::TOO_LONG as u64) as usize
    }
}

/// Whether a body starts as a JSON object or list. It is `None` while there is only white space, a byte order
/// mark, or the zeros of UTF-16 and UTF-32, all of which Python accepts.
pub fn starts_as_json(start: &[u8]) -> Option<bool> {
    let is_padding =
        |byte: &u8| byte.is_ascii_whitespace() || matches!(byte, 0 | 0xbb | 0xbf | 0xef | 0xfe | 0xff);
    start.iter().find(|byte| !is_padding(byte)).map(|byte| matches!(byte, b'{' | b'['))
}
