//! `fumehood completions` and `fumehood man`, both generated from the clap definitions.

use std::path::PathBuf;

use clap::{Args, Command};
use clap_complete::Shell;

use super::overwrite::{OutputKind, OverwriteArgs};
use super::{CliExitStatus, output};
use crate::Result;

#[derive(Debug, Args)]
pub struct CompletionsArgs {
    #[arg(ignore_case = true)]
    shell: Shell,
}

#[derive(Debug, Args)]
pub struct ManArgs {
    /// The directory for fumehood.1 and a page for each command; it is created if missing
    #[arg(value_parser = super::path::create_parser())]
    dir: PathBuf,
    #[command(flatten)]
    overwrite: OverwriteArgs,
}

pub fn print_completions(args: &CompletionsArgs, mut command: Command) -> Result<CliExitStatus> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "fumehood", &mut script);
    output::print_line(String::from_utf8_lossy(&script).trim_end())?;
    Ok(CliExitStatus::Success)
}

pub fn write_manual_pages(
    ManArgs { dir, overwrite }: &ManArgs,
    command: Command,
) -> Result<CliExitStatus> {
    let suffixes = command.get_subcommands().map(|command| format!("-{}", command.get_name()));
    for suffix in suffixes.chain([String::new()]) {
        overwrite.check_path(&dir.join(format!("fumehood{suffix}.1")), OutputKind::Manual)?;
    }
    std::fs::create_dir_all(dir)
        .and_then(|()| clap_mangen::generate_to(command, dir))
        .map_err(|cause| output::create_write_error(dir, cause))?;
    Ok(CliExitStatus::Success)
}
