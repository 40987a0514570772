//! `Weir\Period`.

use super::zend::Enum;
use crate::algorithm::Period;

pub static PERIOD: Enum<Period> = Enum::new(
    "Weir\\Period",
    &[
        ("Hour", Period::Hour),
        ("Day", Period::Day),
        ("Week", Period::Week),
        ("Month", Period::Month),
        ("Year", Period::Year),
    ],
);
