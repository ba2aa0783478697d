//! A column of small numbers, kept in the form in which it is stored.
//!
//! Nearly all fit one byte. So reading, counting and summing a column are passes over bytes that
//! the compiler vectorizes, where a list of numbers would be decoded one by one.

use prost::encoding::{decode_varint, encode_varint};

/// Set in each byte of a varint but its last.
const MORE: u8 = 0x80;

#[derive(Clone, PartialEq, prost::Message)]
pub struct Column {
    #[prost(bytes = "vec", tag = "1")]
    varints: Vec<u8>,
}

impl Column {
    #[inline]
    pub fn push(&mut self, number: u32) {
        match u8::try_from(number) {
            Ok(byte) if byte < MORE => self.varints.push(byte),
            _ => encode_varint(number.into(), &mut self.varints),
        }
    }

    pub fn append(&mut self, other: &Self) {
        self.varints.extend_from_slice(&other.varints);
    }

    pub fn len(&self) -> usize {
        self.total(|byte| u8::from(byte < MORE)) as usize
    }

    pub fn sum(&self) -> u64 {
        match self.varints.is_ascii() {
            true => self.total(|byte| byte),
            false => self.iter().map(u64::from).sum(),
        }
    }

    /// In pieces whose sums fit 16 bits, as narrow sums take the fewest vector steps.
    fn total(&self, worth: impl Fn(u8) -> u8) -> u64 {
        let piece = |bytes: &[u8]| bytes.iter().map(|byte| u16::from(worth(*byte))).sum::<u16>();
        self.varints.chunks(256).map(piece).map(u64::from).sum()
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> {
        let mut rest = self.varints.as_slice();
        std::iter::from_fn(move || {
            (!rest.is_empty()).then(|| decode_varint(&mut rest).ok()?.try_into().ok())?
        })
    }

    /// Whether every byte belongs to a number that fits.
    pub fn is_whole(&self) -> bool {
        self.varints.is_ascii()
            || self.varints.last() < Some(&MORE) && self.iter().count() == self.len()
    }

    /// Removes the first `count` numbers, and returns their sum.
    pub fn drop_first(&mut self, count: usize) -> u64 {
        let sum = self.iter().take(count).map(u64::from).sum();
        *self = Self::from_iter(self.iter().skip(count));
        sum
    }
}

impl FromIterator<u32> for Column {
    fn from_iter<I: IntoIterator<Item = u32>>(numbers: I) -> Self {
        let mut column = Self::default();
        numbers.into_iter().for_each(|number| column.push(number));
        column
    }
}
