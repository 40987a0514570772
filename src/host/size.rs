//! The setting `weir.local_size`.

use super::layout::EXTENT_BYTES;
use crate::input::{self, Invalid};

/// How large a table may grow.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    extents: usize,
}

impl Size {
    pub const DEFAULT: Self = Self { extents: (32 << 20) / EXTENT_BYTES };
    pub const LARGEST: Self = Self { extents: (16 << 30) / EXTENT_BYTES };

    /// Reads text such as `32M`, `16 MiB` or `1.5G`. Every unit is a power of 1024, as in php.ini.
    pub fn parse(setting: &[u8]) -> Result<Self, Invalid> {
        if setting.trim_ascii().is_empty() {
            return Ok(Self::DEFAULT);
        }
        let text = String::from_utf8_lossy(setting.trim_ascii()).to_ascii_uppercase();
        let (number, unit) =
            text.split_at(text.find(|letter: char| letter.is_ascii_alphabetic()).unwrap_or(text.len()));
        let scale = match unit {
            "" | "B" => Some(1),
            "K" | "KB" | "KI" | "KIB" => Some(1 << 10),
            "M" | "MB" | "MI" | "MIB" => Some(1 << 20),
            "G" | "GB" | "GI" | "GIB" => Some(1 << 30),
            _ => None,
        };
        let bytes = scale.zip(number.trim().parse::<f64>().ok()).map(|(scale, number)| number * f64::from(scale));
        bytes
            .and_then(|bytes| Self::of_extents(bytes as u64 / EXTENT_BYTES as u64))
            .ok_or_else(|| Invalid::range("weir.local_size", "a size from 64K to 16G", input::quoted(setting)))
    }

    pub(super) fn of_extents(extents: u64) -> Option<Self> {
        (1..=Self::LARGEST.extents as u64).contains(&extents).then_some(Self { extents: extents as usize })
    }

    pub fn extents(self) -> usize {
        self.extents
    }

    pub(super) fn words(self) -> usize {
        self.extents * EXTENT_BYTES / 8
    }
}
