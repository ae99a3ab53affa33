//! `fumehood doctor`: tests the installation, and prints a fix for each problem.

use serde_json::json;

use super::{CliExitStatus, CommonArgs, output};
use crate::reader::{CheckState, Diagnosis, DoctorCheck, Reader, build_apparmor_profile};
use crate::{Profile, Result};

#[derive(Debug, clap::Args)]
pub struct DoctorArgs {
    /// Also send one small query to each search engine in use
    #[arg(long)]
    online: bool,
    /// Only print the AppArmor profile that lets this binary create user namespaces
    #[arg(long)]
    apparmor: bool,
}

pub async fn run(args: &DoctorArgs, common: &CommonArgs) -> Result<CliExitStatus> {
    if args.apparmor {
        return output::print_line(build_apparmor_profile()?.trim_end())
            .map(|()| CliExitStatus::Success);
    }
    let (profile, settings_check) = match common.load_profile() {
        Ok(profile) => {
            let file = Profile::get_user_config_path().filter(|file| file.exists());
            let detail = file.map_or("no config.toml".into(), |file| file.display().to_string());
            (profile, DoctorCheck::new("settings", CheckState::Ok, detail))
        }
        Err(error) => (Profile::default(), DoctorCheck::new("settings", CheckState::Failed, error)),
    };
    let Diagnosis { isolation, network_checks, sandbox_checks, optional_checks } =
        Reader::new(profile).diagnose_installation(args.online).await?;
    let mut config_checks = vec![settings_check];
    config_checks.extend(network_checks);

    let has_failure =
        |checks: &[DoctorCheck]| checks.iter().any(|check| check.state == CheckState::Failed);
    let (status, summary) = match (has_failure(&config_checks), has_failure(&sandbox_checks)) {
        (_, true) => (
            CliExitStatus::SandboxUnavailable,
            "No page will be read until the failed checks are fixed.",
        ),
        (true, _) => (CliExitStatus::UsageError, "The sandbox works, but a setting needs fixing."),
        _ if has_failure(&optional_checks) => {
            (CliExitStatus::Success, "Pages can be read, but an optional program needs fixing.")
        }
        _ => (CliExitStatus::Success, "Ready: a page was read with every sandbox layer enabled."),
    };
    let checks: Vec<_> =
        [config_checks, sandbox_checks, optional_checks].into_iter().flatten().collect();
    if common.json {
        let is_ok = status == CliExitStatus::Success;
        output::print_json(&json!({"ok": is_ok, "isolation": isolation, "checks": checks}))?;
    } else {
        checks.iter().try_for_each(print_check)?;
        output::print_line(&format!("\n{summary}"))?;
    }
    Ok(status)
}

fn print_check(check: &DoctorCheck) -> Result<()> {
    let DoctorCheck { name, state, detail, fix } = check;
    output::print_line(&format!("{:<8} {name:<17} {detail}", output::to_serialized_name(state)))?;
    let mut steps = fix.iter().flat_map(|fix| fix.lines());
    steps.try_for_each(|step| output::print_line(&format!("{:13}{step}", "")))
}
