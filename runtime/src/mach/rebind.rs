//! Finding the pointers that dyld has bound to some functions.
//!
//! They are known by their values, in the tables of imports and in the image's own data alike, so
//! that a function's address still equals itself afterwards.

use alloc::vec::Vec;

/// Pairs of an address and its replacement.
pub struct Rebinding(Vec<(usize, usize)>);

impl Rebinding {
    /// Where two functions share an address the last pair counts, as it does for dyld.
    pub fn new(pairs: impl IntoIterator<Item = (usize, usize)>) -> Self {
        let mut pairs = Vec::from_iter(pairs.into_iter().filter(|pair| pair.0 != 0));
        pairs.sort_by_key(|pair| pair.0);
        Self(pairs)
    }

    pub fn replacement(&self, word: usize) -> Option<usize> {
        // Nearly every word of an image's data is far from all of them.
        (self.0.first()?.0..=self.0.last()?.0)
            .contains(&word)
            .then_some(())?;
        let (from, to) = self.0[self.0.partition_point(|pair| pair.0 <= word) - 1];
        (from == word).then_some(to)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_exact_addresses_are_replaced_and_never_null() {
        let rebinding = Rebinding::new([(30, 1), (0, 2), (10, 3), (30, 4)]);
        let found = [0, 9, 10, 11, 30, 31].map(|word| rebinding.replacement(word));
        assert_eq!(found, [None, None, Some(3), None, Some(4), None]);
        assert_eq!(Rebinding::new([]).replacement(0), None);
    }
}
