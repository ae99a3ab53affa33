//! `--timeout` and `--jobs`, shared by the commands that fetch several pages.

use std::time::Duration;

use clap::Args;

use super::CommonArgs;
use crate::{Profile, Result};

#[derive(Debug, Args)]
pub struct LimitArgs {
    /// The timeout for each page
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds)]
    pub timeout: Option<Duration>,
    /// How many pages to fetch concurrently
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    jobs: Option<u16>,
}

impl LimitArgs {
    /// Loads the profile, and overrides `limits.parallel` with `--jobs`.
    pub fn load_profile(&self, common: &CommonArgs) -> Result<Profile> {
        let mut profile = common.load_profile()?;
        profile.limits.parallel = self.jobs.map_or(profile.limits.parallel, usize::from);
        Ok(profile)
    }
}

fn parse_seconds(input: &str) -> std::result::Result<Duration, &'static str> {
    let seconds = input.trim().trim_end_matches('s').parse().ok();
    let valid_seconds = seconds.filter(|seconds: &f64| *seconds > 0.0 && *seconds <= 86_400.0);
    valid_seconds
        .map(Duration::from_secs_f64)
        .ok_or("expected a number of seconds, above 0 and up to 86400")
}
