//! A block's records in one buffer. Most are only ever tested for equality, and a vector of operands for each would
//! cost more than reading them.

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Record<'a> {
    pub block: u32,
    pub code: u32,
    pub operands: Vec<u64>,
    pub blob: &'a [u8],
}

#[derive(Default, PartialEq)]
pub struct Packed<'a> {
    pub block: u32,
    /// For each record in LEB128: its code with whether it has a blob, how many operands it has, and those.
    numbers: Vec<u8>,
    blobs: Vec<&'a [u8]>,
}

impl<'a> Packed<'a> {
    pub fn new(block: u32) -> Self {
        Self { block, ..Self::default() }
    }

    pub fn of(record: &Record<'a>) -> Self {
        let mut packed = Self::new(record.block);
        packed.push(record);
        packed
    }

    pub fn push(&mut self, record: &Record<'a>) {
        let has_blob = !record.blob.is_empty();
        self.blobs.extend(has_blob.then_some(record.blob));
        self.write(u64::from(record.code) << 1 | u64::from(has_blob));
        self.write(record.operands.len() as u64);
        record.operands.iter().for_each(|&operand| self.write(operand));
    }

    pub fn records(&self) -> impl Iterator<Item = Record<'a>> {
        let encoded = self.numbers.split_inclusive(|byte| byte & 0x80 == 0);
        let mut numbers =
            encoded.map(|bytes| bytes.iter().rfold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)));
        let mut blobs = self.blobs.iter();
        std::iter::from_fn(move || {
            let (head, count) = (numbers.next()?, numbers.next()?);
            let blob = if head & 1 == 1 { *blobs.next()? } else { &[] };
            let operands = numbers.by_ref().take(count as usize).collect();
            Some(Record { block: self.block, code: (head >> 1) as u32, operands, blob })
        })
    }

    fn write(&mut self, mut number: u64) {
        while number >= 0x80 {
            self.numbers.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.numbers.push(number as u8);
    }
}
