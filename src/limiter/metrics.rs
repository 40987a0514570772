//! A host's counters in Prometheus's text format.

use super::Stats;

impl Stats {
    pub fn metrics(&self) -> String {
        let totals = [
            ("admitted_total", "Calls admitted.", self.admitted),
            ("denied_total", "Calls denied.", self.denied),
            ("denied_from_cache_total", "Calls denied without asking Redis.", self.denied_from_cache),
            ("degraded_total", "Calls that the store could not answer.", self.degraded),
            ("breaker_open", "1 while Redis is taken to be down.", self.breaker_open.into()),
            ("shared_memory_used_bytes", "Shared memory that holds live limits.", self.bytes_used),
            ("shared_memory_size_bytes", "Shared memory that can hold limits.", self.bytes_total),
        ];
        let mut text = String::new();
        for (name, help, number) in totals {
            text += &format!("{}weir_{name} {number}\n", heading(name, help));
        }
        text += &heading("limit_calls_total", "Calls to each named limit.");
        for (limit, counts) in &self.limits {
            // A name is printable ASCII.
            let limit = String::from_utf8_lossy(limit).replace('\\', r"\\").replace('"', r#"\""#);
            for (outcome, calls) in
                [("admitted", counts.admitted), ("denied", counts.denied), ("would_deny", counts.would_deny)]
            {
                text += &format!("weir_limit_calls_total{{limit=\"{limit}\",outcome=\"{outcome}\"}} {calls}\n");
            }
        }
        text
    }
}

fn heading(name: &str, help: &str) -> String {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    format!("# HELP weir_{name} {help}\n# TYPE weir_{name} {kind}\n")
}
