//! How labels, times and lists look in a terminal. Labels hold what clients typed, so all of it stays text.

use crate::limiter::Listed;
use crate::time::{Micros, SECOND};

/// Writes as `\xNN` whatever a terminal would obey or hide, and each byte that is not UTF-8.
pub fn visible(text: &[u8]) -> String {
    let mut shown = String::new();
    for chunk in text.utf8_chunks() {
        for character in chunk.valid().chars() {
            if can_be_seen(character) {
                shown.push(character);
            } else {
                shown.extend(character.to_string().bytes().map(escape));
            }
        }
        shown.extend(chunk.invalid().iter().copied().map(escape));
    }
    shown
}

fn can_be_seen(character: char) -> bool {
    // Fillers, joiners and selectors that Unicode classes as letters, marks or symbols, though they show nothing.
    let is_blank = matches!(u32::from(character),
        0x034f | 0x115f | 0x1160 | 0x17b4 | 0x17b5 | 0x180b..=0x180f | 0x2800 | 0x3164 | 0xfe00..=0xfe0f | 0xffa0
        | 0xfffc | 0x13441 | 0x13442 | 0x16fe4 | 0x1d159 | 0xe0100..=0xe01ef);
    // Rust's own tables know the rest. After a letter, it leaves an accent as it is.
    let is_printable = || format!("a{character}").escape_debug().count() == 2;
    (' '..='~').contains(&character) || !is_blank && is_printable()
}

fn escape(byte: u8) -> String {
    format!("\\x{byte:02x}")
}

/// The byte that a `\xNN` at the start of this text stands for.
fn escaped_byte(text: &[u8]) -> Option<u8> {
    let [b'\\', b'x', high, low, ..] = *text else { return None };
    Some((char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?) as u8)
}

/// A label in a form that `typed` turns back into it.
pub fn shown(label: &[u8]) -> String {
    let mut marked = Vec::new();
    for (at, &byte) in label.iter().enumerate() {
        let is_outer_space = byte == b' ' && (at == 0 || at == label.len() - 1);
        if is_outer_space || escaped_byte(&label[at..]).is_some() {
            marked.extend(escape(byte).bytes());
        } else {
            marked.push(byte);
        }
    }
    visible(&marked)
}

pub fn typed(mut shown: &[u8]) -> Vec<u8> {
    let mut label = Vec::new();
    while let Some(&next) = shown.first() {
        let escaped = escaped_byte(shown);
        label.push(escaped.unwrap_or(next));
        shown = &shown[if escaped.is_some() { 4 } else { 1 }..];
    }
    label
}

/// As it is listed, and as an operator names it.
pub fn limit_name(name: &[u8]) -> String {
    if name.is_empty() { "-".to_owned() } else { visible(name) }
}

pub fn duration(span: Micros) -> String {
    match span.div_ceil(SECOND) {
        seconds @ ..=120 => format!("{seconds} s"),
        seconds @ ..=7200 => format!("{} min", (seconds + 30) / 60),
        seconds @ ..=172_800 => format!("{} h", (seconds + 1800) / 3600),
        seconds => format!("{} days", (seconds + 43_200) / 86_400),
    }
}

pub fn state(entry: &Listed) -> String {
    match entry.retry_after {
        None if entry.is_locked_out => "locked out".to_owned(),
        None => "cost exceeds the limit".to_owned(),
        Some(wait) if entry.is_locked_out => format!("locked out for {}", duration(wait)),
        Some(0) => "free".to_owned(),
        Some(wait) if entry.is_quota() => format!("out of quota for {}", duration(wait)),
        Some(wait) => format!("must wait {}", duration(wait)),
    }
}

/// Lines up all columns but the last. That is the label's, so that nothing a client typed can pass for another column.
pub fn table<const N: usize>(headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    let rows: Vec<_> = [headings.map(str::to_owned)].into_iter().chain(rows).collect();
    let widths: [usize; N] = std::array::from_fn(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let padded = row[..N - 1].iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        padded.chain([row[N - 1].clone()]).collect()
    };
    rows.iter().map(line).collect()
}
