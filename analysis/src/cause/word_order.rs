//! Tells a list whose items moved from an expression whose operands did: `b, a` is `a, b` reordered, and `b - a` is
//! another value than `a - b`. A call's arguments cannot be told from a list.

use super::text::in_word;
use crate::align::order::same_items;
use crate::both::Both;

const OPERATORS: [&str; 22] = [
    "-", "+", "*", "/", "%", "^", "**", "<<", ">>", "<", ">", "<=", ">=", "=", ":=", "+=", "-=", "->", "=>", ".", "::",
    "&&",
];

/// A word, with the bytes between it and the one before.
#[derive(Clone, Copy)]
struct Word<'a> {
    gap: &'a [u8],
    text: &'a [u8],
}

pub fn is_reordered_list(lines: Both<&[u8]>) -> bool {
    if lines.a.len() != lines.b.len() {
        return false;
    }
    let words = lines.map(words_of);
    let words = words.slices();
    if !same_items(words.map(|words| words.iter().map(|word| word.text))) {
        return false;
    }
    let moved: Vec<_> = (0..words.a.len()).filter(|&index| words.a[index].text != words.b[index].text).collect();
    let (Some(&first), Some(&last)) = (moved.first(), moved.last()) else { return false };
    // Digits alone may swap by chance, as in `12:05` and `05:12`.
    if moved.len() <= 3 && moved.iter().all(|&index| words.a[index].text.iter().all(u8::is_ascii_digit)) {
        return false;
    }
    // An operator at either end may belong to an item (`a.o b.o`) or to the whole list (`objects = a b`).
    [&[][..], &[first], &[last + 1], &[first, last + 1]].into_iter().any(|of_the_list| {
        same_items(words.map(|words| {
            let joints = (1..words.len()).filter(|index| !of_the_list.contains(index));
            joints.filter_map(|index| Some((words[index - 1].text, operator(words[index].gap)?, words[index].text)))
        }))
    })
}

fn words_of(line: &[u8]) -> Vec<Word<'_>> {
    let (mut words, mut gap) = (Vec::new(), &line[..0]);
    for text in line.chunk_by(|&a, &b| in_word(a) == in_word(b)) {
        if in_word(text[0]) { words.push(Word { gap, text }) } else { gap = text }
    }
    words
}

/// What ties two words together, unless the gap merely separates them, as in `-la -lb` or `/bin:/sbin`.
fn operator(gap: &[u8]) -> Option<&[u8]> {
    let is_sign = |byte: &u8| !byte.is_ascii_whitespace() && !b"\"'()[]".contains(byte);
    let (start, end) = (gap.iter().position(is_sign)?, gap.iter().rposition(is_sign)? + 1);
    let (before, sign, after) = (&gap[..start], &gap[start..end], &gap[end..]);
    let is_operator = OPERATORS.iter().any(|known| known.as_bytes() == sign);
    let ends_key = sign == b":" && gap != sign;
    (ends_key || is_operator && before.contains(&b' ') == after.contains(&b' ')).then_some(sign)
}
