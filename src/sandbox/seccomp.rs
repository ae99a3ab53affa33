//! The seccomp filter that the sandboxed process applies to itself.

use seccompiler::BpfProgram;

use super::setup::{SetupContext, SetupResult};
use super::spec::{SandboxProgram, SandboxSpec};

const BASE_RULES: &str = include_str!("../../seccomp/base.json");
const PROGRAM_RULES: &str = include_str!("../../seccomp/program.json");
const NETWORK_RULES: &str = include_str!("../../seccomp/network.json");
const BROWSER_RULES: &str = include_str!("../../seccomp/browser.json");
const BASE_X86_64_RULES: &str = include_str!("../../seccomp/base-x86_64.json");
const PROGRAM_X86_64_RULES: &str = include_str!("../../seccomp/program-x86_64.json");

/// Denied to tools with EOPNOTSUPP, as on a file system without extended attributes: PyInstaller's
/// bootloader reads its own file capabilities, and exits on ENOSYS.
const UNSUPPORTED_RULES: &str = r#"{"syscall": "getxattr"}"#;

/// A default-deny filter. A denied call fails with ENOSYS, on which C libraries try an older call.
pub(super) struct SeccompFilter {
    /// A filter has one error code, so the calls in [`UNSUPPORTED_RULES`] pass `allowlist` and fail
    /// here.
    denylist: Option<BpfProgram>,
    allowlist: BpfProgram,
}

impl SeccompFilter {
    pub(super) fn compile(spec: &SandboxSpec) -> SetupResult<Self> {
        Self::compile_for_architecture(spec, std::env::consts::ARCH)
    }

    fn compile_for_architecture(spec: &SandboxSpec, architecture: &str) -> SetupResult<Self> {
        let needs_program_rules = !matches!(spec.program, SandboxProgram::PdfWorker);
        let needs_browser_rules =
            matches!(spec.program, SandboxProgram::Browser(_) | SandboxProgram::SelfTest);
        let is_tool =
            matches!(spec.program, SandboxProgram::Tool(_) | SandboxProgram::OneFileTool(_));
        let is_x86_64 = architecture == "x86_64";
        let lists = [
            (BASE_RULES, true),
            (BASE_X86_64_RULES, is_x86_64),
            (PROGRAM_RULES, needs_program_rules),
            (PROGRAM_X86_64_RULES, needs_program_rules && is_x86_64),
            (NETWORK_RULES, spec.has_network),
            (BROWSER_RULES, needs_browser_rules),
            (UNSUPPORTED_RULES, is_tool),
        ];
        let rules: Vec<&str> = (lists.iter().filter(|(_, is_enabled)| *is_enabled))
            .map(|(list, _)| list.trim().trim_matches(['[', ']']))
            .collect();
        let (allow_action, format_errno_action) =
            (r#""allow""#, |errno: i32| format!(r#"{{"errno":{errno}}}"#));
        let denylist = is_tool.then(|| {
            compile_rules(
                UNSUPPORTED_RULES,
                &format_errno_action(libc::EOPNOTSUPP),
                allow_action,
                architecture,
            )
        });
        let allowlist = compile_rules(
            &rules.join(","),
            allow_action,
            &format_errno_action(libc::ENOSYS),
            architecture,
        )?;
        Ok(Self { denylist: denylist.transpose()?, allowlist })
    }

    /// The allowlist comes last, since it denies installing another filter.
    pub(super) fn apply(&self) -> SetupResult {
        (self.denylist.iter().chain([&self.allowlist]))
            .try_for_each(|program| seccompiler::apply_filter(program))
            .context("apply seccomp (the kernel needs CONFIG_SECCOMP_FILTER)")
    }
}

/// Compiles `rules`, which are comma-separated objects. They and the actions are seccompiler's JSON.
fn compile_rules(
    rules: &str,
    match_action: &str,
    mismatch_action: &str,
    architecture: &str,
) -> SetupResult<BpfProgram> {
    let source = format!(
        r#"{{"cell":{{"mismatch_action":{mismatch_action},"match_action":{match_action},"filter":[{rules}]}}}}"#
    );
    let architecture =
        architecture.try_into().context("filter system calls on this architecture")?;
    let mut filters = seccompiler::compile_from_json(source.as_bytes(), architecture)
        .context("compile the seccomp filter")?;
    filters.remove("cell").ok_or("the seccomp filter is missing".into())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::limits::Limits;

    const ALL_RULE_LISTS: [&str; 6] = [
        BASE_RULES,
        PROGRAM_RULES,
        NETWORK_RULES,
        BROWSER_RULES,
        BASE_X86_64_RULES,
        PROGRAM_X86_64_RULES,
    ];

    #[test]
    fn allowlist_grows_with_privilege_on_each_architecture() {
        for architecture in ["x86_64", "aarch64"] {
            let get_allowlist_length = |program| {
                let spec = SandboxSpec::new(program, &Limits::default());
                SeccompFilter::compile_for_architecture(&spec, architecture)
                    .unwrap()
                    .allowlist
                    .len()
            };
            let tool_length = get_allowlist_length(SandboxProgram::Tool("git".into()));
            assert!(get_allowlist_length(SandboxProgram::PdfWorker) < tool_length);
            assert!(tool_length < get_allowlist_length(SandboxProgram::Browser("chrome".into())));
        }
    }

    #[test]
    fn every_allowed_syscall_has_a_comment() {
        for list in ALL_RULE_LISTS {
            for rule in serde_json::from_str::<Vec<serde_json::Value>>(list).unwrap() {
                assert!(
                    rule["comment"].as_str().is_some_and(|comment| !comment.is_empty()),
                    "{rule}"
                );
            }
        }
    }

    #[test]
    fn allowlists_omit_dangerous_syscalls() {
        let dangerous_syscalls = [
            "mount",
            "ptrace",
            "io_uring_setup",
            "bpf",
            "keyctl",
            "clone3",
            "setns",
            "memfd_create",
        ];
        for list in ALL_RULE_LISTS {
            for rule in serde_json::from_str::<Vec<serde_json::Value>>(list).unwrap() {
                assert!(!dangerous_syscalls.contains(&rule["syscall"].as_str().unwrap()), "{rule}");
            }
        }
    }

    #[test]
    fn container_profile_allows_every_sandbox_syscall() {
        let container_profile = include_str!("../../profiles/container-seccomp.json");
        for list in ALL_RULE_LISTS {
            for rule in serde_json::from_str::<Vec<serde_json::Value>>(list).unwrap() {
                assert!(container_profile.contains(&rule["syscall"].to_string()), "{rule}");
            }
        }
    }
}
