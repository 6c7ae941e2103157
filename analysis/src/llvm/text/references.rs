//! Finds the names of nodes and globals in a statement, several times faster than cutting all of it into tokens.

use super::tokens::{Kind, Token, Tokens};
use crate::both::Both;

/// Gives each reference with the text before it. Afterwards it holds the text after the last.
pub struct References<'a>(pub &'a [u8]);

impl<'a> Iterator for References<'a> {
    type Item = (&'a [u8], Token<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        // A reference begins with one of these, and so do the strings and comments that could hold a look-alike.
        static MAY_MATTER: [bool; 256] = {
            let (mut table, mut marks): (_, &[u8]) = ([false; 256], b"!#@\";/");
            while let [mark, rest @ ..] = marks {
                (table[*mark as usize], marks) = (true, rest);
            }
            table
        };
        let mut at = 0;
        loop {
            at += self.0[at..].iter().position(|&byte| MAY_MATTER[usize::from(byte)])?;
            let mut tokens = Tokens(&self.0[at..]);
            let token = tokens.next()?;
            if matches!(token.kind, Kind::Node | Kind::Global) {
                return Some((&std::mem::replace(&mut self.0, tokens.0)[..at], token));
            }
            at += token.text.len();
        }
    }
}

/// Whether two statements differ at most in the numbers of their nodes, and `accept` takes each pair of references.
pub fn are_alike<'a>(statements: Both<&'a [u8]>, mut accept: impl FnMut(Both<Token<'a>>) -> bool) -> bool {
    let (mut ours, mut theirs) = (References(statements.a), statements.b);
    for (before, a) in &mut ours {
        let Some(mut tokens) = theirs.strip_prefix(before).map(Tokens) else { return false };
        if !tokens.next().is_some_and(|b| (a == b || a.kind == Kind::Node && b.kind == a.kind) && accept(Both { a, b }))
        {
            return false;
        }
        theirs = tokens.0;
    }
    ours.0 == theirs
}
