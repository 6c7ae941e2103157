//! Cuts IR into tokens. Any bytes will do, and only white space is left out.

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Kind {
    Word,
    Number,
    String,
    /// `%name`: a value, a block or a type.
    Local,
    /// `@name`, or a comdat's `$name`.
    Global,
    /// `!7` or `#7`.
    Node,
    /// `!dbg`, `!llvm.ident` or `!DIFile`.
    MetadataName,
    /// `name:`, of a block or of a field of debug information.
    Label,
    Punctuation,
    Comment,
    Newline,
}

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a [u8],
}

#[derive(Clone)]
pub struct Tokens<'a>(pub &'a [u8]);

/// The tokens of one statement, without comments and line ends.
pub fn significant(statement: &[u8]) -> impl Iterator<Item = Token<'_>> + Clone {
    Tokens(statement).filter(|token| !matches!(token.kind, Kind::Comment | Kind::Newline))
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    #[inline]
    fn next(&mut self) -> Option<Token<'a>> {
        let rest = &self.0[self.0.iter().position(|byte| !matches!(byte, b' ' | b'\t' | b'\r' | b'\x0c'))?..];
        let (kind, length) = match rest {
            [b'\n', ..] => (Kind::Newline, 1),
            [b';', ..] => (Kind::Comment, memchr::memchr(b'\n', rest).unwrap_or(rest.len())),
            [b'/', b'*', inner @ ..] => {
                (Kind::Comment, memchr::memmem::find(inner, b"*/").map_or(rest.len(), |end| end + 4))
            }
            [b'c', b'"', ..] => (Kind::String, name_end(rest, 1)),
            [b'%', ..] => (Kind::Local, name_end(rest, 1)),
            [b'@', ..] => (Kind::Global, name_end(rest, 1)),
            [b'!' | b'#', b'0'..=b'9', ..] => (Kind::Node, name_end(rest, 1)),
            [b'!', next, ..] if in_name(*next) => (Kind::MetadataName, name_end(rest, 1)),
            [b'#', ..] => (Kind::Word, name_end(rest, 1)),
            [first, ..] if *first == b'"' || in_name(*first) => bare(rest),
            _ => (Kind::Punctuation, 1),
        };
        let (text, rest) = rest.split_at(length);
        self.0 = rest;
        Some(Token { kind, text })
    }
}

fn bare(text: &[u8]) -> (Kind, usize) {
    let end = name_end(text, usize::from(text[0] == b'$'));
    match (text, text.get(end)) {
        (_, Some(b':')) => (Kind::Label, end + 1),
        ([b'"', ..], _) => (Kind::String, end),
        ([b'$', ..], _) => (Kind::Global, end),
        ([b'0'..=b'9' | b'-', ..], Some(b'+')) => (Kind::Number, name_end(text, end + 1)),
        ([b'0'..=b'9' | b'-', ..], _) => (Kind::Number, end),
        _ => (Kind::Word, end),
    }
}

fn name_end(text: &[u8], start: usize) -> usize {
    match &text[start..] {
        [b'"', inner @ ..] => memchr::memchr(b'"', inner).map_or(text.len(), |quote| start + quote + 2),
        name => start + name.iter().position(|&byte| !in_name(byte)).unwrap_or(name.len()),
    }
}

fn in_name(byte: u8) -> bool {
    static TABLE: [bool; 256] = {
        let (mut table, mut byte) = ([false; 256], 0_u8);
        while byte < 128 {
            table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'$' | b'.' | b'_');
            byte += 1;
        }
        table
    };
    TABLE[usize::from(byte)]
}

impl<'a> Token<'a> {
    pub fn is(&self, text: &str) -> bool {
        self.text == text.as_bytes()
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }

    /// Without its sigil, colon and quotes.
    pub fn name(&self) -> &'a [u8] {
        let bare = match (self.kind, self.text) {
            (Kind::Local | Kind::Global, [_, name @ ..]) | (Kind::String, [b'c', name @ ..]) => name,
            (Kind::Label, [name @ .., _]) => name,
            _ => self.text,
        };
        if let [b'"', inner @ .., b'"'] = bare { inner } else { bare }
    }

    /// The bytes that a string stands for.
    pub fn unescaped(&self) -> Vec<u8> {
        let (mut bytes, mut rest) = (Vec::new(), self.name());
        while let [first, tail @ ..] = rest {
            let mut decoded = [*first];
            rest = match (first, tail) {
                (b'\\', [b'\\', after @ ..]) => after,
                (b'\\', [_, _, after @ ..]) if hex::decode_to_slice(&tail[..2], &mut decoded).is_ok() => after,
                _ => tail,
            };
            bytes.extend(decoded);
        }
        bytes
    }

    /// By how much it changes the depth of brackets.
    pub fn nesting(&self) -> isize {
        match self.text {
            b"(" | b"[" | b"{" | b"<" => 1,
            b")" | b"]" | b"}" | b">" => -1,
            _ => 0,
        }
    }
}

/// Where `piece`, which was cut from `text`, lies in it.
pub fn range_in(text: &[u8], piece: &[u8]) -> std::ops::Range<usize> {
    let start = piece.as_ptr().addr().wrapping_sub(text.as_ptr().addr());
    if start <= text.len() && piece.len() <= text.len() - start { start..start + piece.len() } else { 0..0 }
}

pub fn is_numeral(name: &[u8]) -> bool {
    name.iter().all(u8::is_ascii_digit)
}
