//! The Landlock ruleset that the sandboxed process applies to itself.

use std::path::Path;

use landlock::{
    ABI, Access, AccessFs, AccessNet, NetPort, Ruleset, RulesetAttr, RulesetCreatedAttr,
    RulesetError, RulesetStatus, Scope, path_beneath_rules,
};

use super::setup::{SetupContext, SetupResult};
use super::spec::{HOME_DIRECTORY, PROXY_ADDRESS, SandboxProgram, SandboxSpec};
use super::{rootfs, sys};

/// The highest Landlock ABI requested. An older kernel enforces the subset that it supports.
const MAX_LANDLOCK_ABI: ABI = ABI::V9;

/// Applies Landlock to this process, and returns the kernel's Landlock ABI version.
pub(super) fn apply_ruleset(
    spec: &SandboxSpec,
    read_only_paths: &[impl AsRef<Path>],
) -> SetupResult<u32> {
    let restrict = || -> Result<_, RulesetError> {
        // Chromium's sandbox writes the ID maps of the namespaces that it creates.
        let proc_access = match spec.program {
            SandboxProgram::Browser(_) => {
                AccessFs::WriteFile | AccessFs::Truncate | AccessFs::ReadFile
            }
            _ => AccessFs::ReadFile.into(),
        };
        let proxy_port_rule =
            spec.has_network.then(|| NetPort::new(PROXY_ADDRESS.port(), AccessNet::ConnectTcp));
        let device_access = AccessFs::ReadFile | AccessFs::WriteFile | AccessFs::Truncate;
        Ruleset::default()
            .handle_access(AccessFs::from_all(MAX_LANDLOCK_ABI))?
            .handle_access(AccessNet::BindTcp | AccessNet::ConnectTcp)?
            .scope(Scope::from_all(MAX_LANDLOCK_ABI))?
            .create()?
            .add_rules(path_beneath_rules(read_only_paths, AccessFs::from_read(MAX_LANDLOCK_ABI)))?
            .add_rules(path_beneath_rules(rootfs::DEVICE_PATHS, device_access))?
            .add_rules(path_beneath_rules(["/proc"], proc_access | AccessFs::ReadDir))?
            .add_rules(path_beneath_rules(
                [HOME_DIRECTORY],
                AccessFs::from_all(MAX_LANDLOCK_ABI) & !AccessFs::Execute,
            ))?
            .add_rules(proxy_port_rule.map(Ok::<_, RulesetError>))?
            .restrict_self()
    };
    let status = restrict().context("apply Landlock")?;
    if status.ruleset == RulesetStatus::NotEnforced || !status.no_new_privs {
        return Err(
            "Landlock is disabled in this kernel; it needs Linux 5.13 or later, with `landlock` \
                    in the `lsm=` boot option"
                .into(),
        );
    }
    Ok(sys::get_landlock_abi())
}
