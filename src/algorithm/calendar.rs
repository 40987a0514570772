//! Finds the ends of calendar periods on a time zone's wall clock.

use std::cell::Cell;

use jiff::civil::{self, DateTime};
use jiff::tz::{Offset, TimeZone, TimeZoneDatabase};
use jiff::{Span, Timestamp};

use crate::input::{self, Invalid};
use crate::time::{Micros, SECOND};

const HOUR: i64 = 3600 * SECOND as i64;
/// Midnight on a Monday that was also 1 January.
const DEFAULT_ANCHOR: DateTime = civil::datetime(2024, 1, 1, 0, 0, 0, 0);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Period {
    Hour,
    Day,
    Week,
    Month,
    Year,
}

pub struct Zone(TimeZone);

#[derive(Clone)]
pub struct Calendar {
    pub period: Period,
    zone: TimeZone,
    anchor: DateTime,
    /// The time from which the ends were worked out, and the ends.
    known: Cell<(i64, [i64; 3])>,
}

impl Zone {
    /// From the rules that are built in, so that every host agrees, with or without tzdata.
    pub fn named(name: &[u8]) -> Option<Self> {
        TimeZoneDatabase::bundled().get(str::from_utf8(name).ok()?).ok().filter(|zone| !zone.is_unknown()).map(Self)
    }

    pub fn at_offset(seconds: i64) -> Option<Self> {
        Offset::from_seconds(seconds.try_into().ok()?).ok().map(|offset| Self(TimeZone::fixed(offset)))
    }

    pub fn refusal(name: &[u8]) -> Invalid {
        Invalid::range("$timezone", "a time zone such as Europe/Paris or +05:30", input::quoted(name))
    }
}

impl Calendar {
    /// `anchor` is in Unix seconds.
    pub fn new(period: Period, Zone(zone): Zone, anchor: Option<i64>) -> Result<Self, Invalid> {
        const YEARS_1_TO_9000: std::ops::Range<i64> = -62_135_596_800..221_845_392_000;
        let on_the_wall = |seconds| match Timestamp::from_second(seconds) {
            Ok(instant) if YEARS_1_TO_9000.contains(&seconds) => Ok(zone.to_datetime(instant)),
            _ => Err(Invalid::new("$anchor", "must be between the years 1 and 9000")),
        };
        let anchor = anchor.map_or(Ok(DEFAULT_ANCHOR), on_the_wall)?;
        Ok(Self { period, zone, anchor, known: Cell::new((0, [0; 3])) })
    }

    /// The first three ends from an hour before `now` on, which allows for a store whose clock differs.
    #[inline]
    pub fn ends_around(&self, now: Micros) -> [Micros; 3] {
        let from = now.saturating_sub(HOUR as u64) as i64;
        let (known_from, mut ends) = self.known.get();
        if !(known_from..ends[0]).contains(&from) {
            ends = self.ends_after(from);
            self.known.set((from, ends));
        }
        ends.map(|end| end as Micros)
    }

    #[cold]
    fn ends_after(&self, from: i64) -> [i64; 3] {
        let mut end = from;
        let (days, months) = match self.period {
            Period::Hour => {
                return [(); 3].map(|()| {
                    end = self.next_hour(end);
                    end
                });
            }
            Period::Day => (1, 0),
            Period::Week => (7, 0),
            Period::Month => (0, 1),
            Period::Year => (0, 12),
        };
        let wall = self.wall_clock(from);
        let month_of = |time: DateTime| i64::from(time.year()) * 12 + i64::from(time.month());
        let mut count = match months {
            0 => wall.duration_since(self.anchor).as_hours() / (24 * days),
            _ => (month_of(wall) - month_of(self.anchor)) / months,
        } - 2;
        [(); 3].map(|()| {
            let after = end;
            while end <= after {
                count += 1;
                // Always from the anchor, so that 31 January leads to 31 March.
                let start = self.anchor + Span::new().days(count * days).months(count * months);
                end = self.zone.to_timestamp(start).expect("the date is in range").as_microsecond();
            }
            end
        })
    }

    /// By elapsed time, so that an hour that the wall clock repeats is a period of its own.
    fn next_hour(&self, after: i64) -> i64 {
        let into_hour = |time| (self.wall_clock(time).duration_since(self.anchor).as_micros() as i64).rem_euclid(HOUR);
        let end = after + HOUR - into_hour(after);
        // Some zones shift by half an hour.
        end + (HOUR - into_hour(end)) % HOUR
    }

    fn wall_clock(&self, time: i64) -> DateTime {
        self.zone.to_datetime(Timestamp::from_microsecond(time).expect("a clock's range is within the calendar's"))
    }
}
