//! One value for each side of a comparison.

use std::ops::Range;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Both<T> {
    pub a: T,
    pub b: T,
}

/// Corresponding stretches of the two sides.
pub type Ranges = Both<Range<usize>>;

impl<T> Both<T> {
    pub fn new(a: T, b: T) -> Self {
        Self { a, b }
    }

    pub fn map<U>(self, mut convert: impl FnMut(T) -> U) -> Both<U> {
        Both { a: convert(self.a), b: convert(self.b) }
    }

    pub fn with<U, V>(self, other: Both<U>, mut combine: impl FnMut(T, U) -> V) -> Both<V> {
        Both { a: combine(self.a, other.a), b: combine(self.b, other.b) }
    }

    /// As [`Self::map`], on two cores.
    pub fn map_in_parallel<U: Send>(self, convert: impl Fn(T) -> U + Sync) -> Both<U>
    where
        T: Send,
    {
        let (a, b) = rayon::join(|| convert(self.a), || convert(self.b));
        Both { a, b }
    }

    pub fn as_ref(&self) -> Both<&T> {
        Both { a: &self.a, b: &self.b }
    }

    pub fn swapped(self) -> Self {
        Self { a: self.b, b: self.a }
    }

    pub fn all(self, mut test: impl FnMut(T) -> bool) -> bool {
        test(self.a) && test(self.b)
    }

    pub fn any(self, mut test: impl FnMut(T) -> bool) -> bool {
        test(self.a) || test(self.b)
    }

    pub fn same(&self) -> bool
    where
        T: PartialEq,
    {
        self.a == self.b
    }
}

impl<T> Both<Option<T>> {
    pub fn complete(self) -> Option<Both<T>> {
        Some(Both { a: self.a?, b: self.b? })
    }

    pub fn first(self) -> Option<T> {
        self.a.or(self.b)
    }
}

impl<'a, T> Both<&'a [T]> {
    pub fn slice(self, ranges: &Ranges) -> Self {
        Self { a: &self.a[ranges.a.clone()], b: &self.b[ranges.b.clone()] }
    }

    pub fn at(self, indices: Both<usize>) -> Both<&'a T> {
        Both { a: &self.a[indices.a], b: &self.b[indices.b] }
    }

    pub fn whole(self) -> Ranges {
        self.map(|items| 0..items.len())
    }
}

impl<T> Both<Vec<T>> {
    pub fn slices(&self) -> Both<&[T]> {
        Both { a: &self.a, b: &self.b }
    }
}

impl Ranges {
    pub fn starts(&self) -> Both<usize> {
        Both { a: self.a.start, b: self.b.start }
    }

    pub fn ends(&self) -> Both<usize> {
        Both { a: self.a.end, b: self.b.end }
    }

    pub fn lengths(&self) -> Both<usize> {
        Both { a: self.a.len(), b: self.b.len() }
    }

    pub fn between(starts: Both<usize>, ends: Both<usize>) -> Self {
        starts.with(ends, |start, end| start..end)
    }

    pub fn moved_by(&self, distances: Both<usize>) -> Self {
        self.as_ref().with(distances, |range, distance| range.start + distance..range.end + distance)
    }
}
