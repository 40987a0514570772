//! Two workers race through the real code, with loom in place of the memory between them.

pub mod model;

use crate::host::{Attachment, Host, Place};

pub fn new_host() -> &'static Host {
    let place = Place::parse(b"", b"64K").ok().unwrap();
    Box::leak(Box::new(Attachment::new(None, &place).get().ok().unwrap()))
}

mod weak_memory {
    use std::collections::BTreeSet;
    use std::slice;
    use std::sync::atomic::Ordering::Relaxed;

    use super::model::outcomes;
    use super::new_host;
    use crate::algorithm::Rule;
    use crate::backend::local::Table;
    use crate::backend::{Action, Answer, Backend, Context, Key, Limit, Options, Request};
    use crate::host::{Host, Notices};
    use crate::time::SECOND;

    const KEY: u128 = 7 << 64 | 7;
    /// In the same chain of the table.
    const NEIGHBOUR: u128 = 9 << 64 | 7;

    /// A limit of two on one host. Nobody waits for its lock.
    #[derive(Clone, Copy)]
    struct Worker {
        host: &'static Host,
        limit: &'static Limit,
    }

    impl Worker {
        fn for_each_layout(check: impl Fn(Self)) {
            for rule in [Rule::fixed_window(2, 60.0, false), Rule::sliding_log(2, 60.0)] {
                let limit = Limit::new(b"", rule.ok().unwrap(), Options::default()).ok().unwrap();
                check(Self { host: new_host(), limit: Box::leak(Box::new(limit)) });
            }
        }

        fn with<T>(self, id: u128, call: impl FnOnce(Table, &Request) -> T) -> T {
            let (notices, limit) = (&Notices::default(), self.limit);
            let context = Context { host: self.host, notices, timeout: 0, clock: Some(1_800_000_000 * SECOND) };
            call(Table(context), &Request { limit, rule: *limit.rule(), key: Key::Whole(b""), id, cost: 1, holder: 0 })
        }

        /// False too if the other worker has the lock.
        fn admits_in_table(self, id: u128) -> bool {
            let answers = &mut [Answer::default()];
            self.with(id, |mut table, request| table.decide(slice::from_ref(request), Action::Admit, answers).is_ok())
                && answers[0].fits
        }

        fn admits_in_spill(self, id: u128) -> bool {
            self.with(id, |mut table, request| table.fall_back(request, Action::Admit).is_ok_and(|answer| answer.fits))
        }

        fn sees_in_use(self, id: u128) -> Option<u64> {
            self.with(id, |mut table, request| Some(table.fall_back(request, Action::Peek).ok()?.reading.state.used))
        }
    }

    fn assert_either_but_never_both(seen: BTreeSet<(bool, bool)>) {
        assert!(seen.contains(&(true, false)) && seen.contains(&(false, true)), "{seen:?}");
        assert!(!seen.contains(&(true, true)));
    }

    #[test]
    fn two_in_the_table_race_for_the_last_of_a_limit() {
        Worker::for_each_layout(|worker| {
            assert!(worker.admits_in_table(KEY));
            let admit = move || worker.admits_in_table(KEY);
            assert_either_but_never_both(outcomes(2, admit, admit));
        });
    }

    #[test]
    fn two_in_the_spill_race_for_the_last_of_a_limit() {
        Worker::for_each_layout(|worker| {
            assert!(worker.admits_in_table(KEY));
            // A stopped worker, as otherwise the lock would order the two.
            let lock = worker.host.segment.lock(crate::host::layout::TABLE_LOCK);
            std::mem::forget(lock.acquire(0));
            assert!(lock.acquire(0).is_err());
            let admit = move || worker.admits_in_spill(KEY);
            assert_either_but_never_both(outcomes(2, admit, admit));
        });
    }

    #[test]
    fn the_table_and_the_spill_race_for_the_last_of_a_limit() {
        Worker::for_each_layout(|worker| {
            assert!(worker.admits_in_table(KEY));
            let seen = outcomes(1, move || worker.admits_in_table(KEY), move || worker.admits_in_spill(KEY));
            assert_either_but_never_both(seen);
        });
    }

    #[test]
    fn a_read_without_the_lock_finds_a_key_while_another_is_put_before_it() {
        Worker::for_each_layout(|worker| {
            assert!(worker.admits_in_table(KEY));
            let seen = outcomes(1, move || worker.admits_in_table(NEIGHBOUR), move || worker.sees_in_use(KEY));
            assert_eq!(seen.into_iter().filter_map(|(_, used)| used).collect::<BTreeSet<_>>(), [1].into());
        });
    }

    #[test]
    fn a_read_without_the_lock_sees_a_key_before_or_after_a_change() {
        Worker::for_each_layout(|worker| {
            assert!(worker.admits_in_table(KEY));
            let seen = outcomes(1, move || worker.admits_in_table(KEY), move || worker.sees_in_use(KEY));
            assert_eq!(seen.into_iter().filter_map(|(_, used)| used).collect::<BTreeSet<_>>(), [1, 2].into());
        });
    }

    #[test]
    fn two_that_claim_a_row_count_in_the_same_one() {
        let host = new_host();
        let count = move || host.counters(7).cells()[0].fetch_add(1, Relaxed);
        assert_eq!(outcomes(3, count, count), [(0, 1), (1, 0)].into());
    }

    #[test]
    fn a_limits_name_is_listed_whole_or_not_at_all() {
        const NAME: &[u8] = b"longer than one word";
        let host = new_host();
        let count = move || host.limit_counts(host.limit_tag(1, NAME), NAME).admitted.fetch_add(1, Relaxed);
        let names = move || host.all_limit_counts(1).into_keys().collect::<Vec<_>>();
        assert_eq!(outcomes(1, count, names), [(0, vec![]), (0, vec![NAME.to_vec()])].into());
    }
}
