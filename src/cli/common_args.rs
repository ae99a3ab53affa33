//! The options that all commands share.

use clap::Args;

use crate::{Profile, Result};

/// The options that every command takes.
#[derive(Debug, Args)]
#[command(next_help_heading = "For every command")]
pub struct CommonArgs {
    /// Print one JSON object per line
    #[arg(long, global = true)]
    pub json: bool,
    /// Log each step to standard error; $FUMEHOOD_LOG selects levels and modules
    #[arg(long, global = true)]
    pub verbose: bool,
    /// Use the profile default, strict or offline, or a TOML file
    #[arg(long, global = true, value_name = "NAME|FILE")]
    pub profile: Option<String>,
    /// Change one setting, as in limits.page_seconds=60 (repeatable)
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Allow this private host or range when it is requested directly (repeatable)
    #[arg(long, global = true, value_name = "HOST[:PORT]|CIDR")]
    pub allow_private: Vec<String>,
}

impl CommonArgs {
    pub fn load_profile(&self) -> Result<Profile> {
        let mut profile = Profile::load(self.profile.as_deref(), &self.set)?;
        self.allow_private.iter().try_for_each(|host| profile.allow_private(host))?;
        Ok(profile)
    }
}
