//! A report in the formats that CI systems show.

pub mod junit;
pub mod markdown;
