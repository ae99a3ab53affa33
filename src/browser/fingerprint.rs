//! Identifies a request apart from its timestamps and cache busters.

use std::hash::{DefaultHasher, Hash, Hasher};

use jiff::Timestamp;

/// A page's clock may run ahead of ours by this much, since its timers are run early.
const MAX_CLOCK_SKEW_SECONDS: u64 = 3600;
/// A fraction of this many digits comes from `Math.random()`.
const MIN_RANDOM_DIGITS: usize = 12;

/// Hashes `parts`, such as a URL and a body, without the numbers that differ on each poll.
pub(super) fn compute_fingerprint(parts: &[&str]) -> u64 {
    let now = Timestamp::now().as_second().unsigned_abs();
    let is_current_time = |digits: &str| {
        let is_near = |seconds: u64| seconds.abs_diff(now) < MAX_CLOCK_SKEW_SECONDS;
        digits.parse().is_ok_and(|number| is_near(number) || is_near(number / 1000))
    };
    let mut hasher = DefaultHasher::new();
    parts.len().hash(&mut hasher);
    for part in parts {
        let mut follows_point = false;
        for run in part.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
            let is_nonce = run[0].is_ascii_digit()
                && (follows_point && run.len() >= MIN_RANDOM_DIGITS
                    || str::from_utf8(run).is_ok_and(is_current_time));
            follows_point = run == b".";
            (!is_nonce).then_some(run).hash(&mut hasher);
        }
    }
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn compute_fingerprint_ignores_only_timestamps_and_random_fractions() {
        let now = Timestamp::now().as_millisecond();
        for (first, second, expected) in [
            (format!("?t={now}"), format!("?t={}", now + 500), true),
            ("?r=0.8471935520193".into(), "?r=0.11938475620017".into(), true),
            ("?id=1234567890".into(), "?id=1234567891".into(), false),
            ("?page=1".into(), "?page=2".into(), false),
        ] {
            let is_equal = compute_fingerprint(&[&first]) == compute_fingerprint(&[&second]);
            assert_eq!(is_equal, expected, "{first}");
        }
    }
}
