//! Observes the isolation layers of a process through `/proc`, from outside its sandbox.

use std::fs;

const NAMESPACE_NAMES: [&str; 7] = ["user", "mnt", "pid", "net", "ipc", "uts", "cgroup"];

/// Returns the namespaces that `pid` shares with this process, or `None` if `/proc` hides them.
pub(super) fn list_shared_namespaces(pid: u32) -> Option<Vec<&'static str>> {
    let mut shared_names = Vec::new();
    for name in NAMESPACE_NAMES {
        let own_namespace = fs::read_link(format!("/proc/self/ns/{name}")).ok()?;
        if fs::read_link(format!("/proc/{pid}/ns/{name}")).ok()? == own_namespace {
            shared_names.push(name);
        }
    }
    Some(shared_names)
}

/// Whether `pid` has more seccomp filters than `ancestor_pid`, whose filters (a container's, for
/// example) it inherits. Returns `None` if `/proc` hides either process.
pub(super) fn has_own_seccomp_filter(pid: u32, ancestor_pid: u32) -> Option<bool> {
    let count_filters = |pid: u32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let count = status.lines().find_map(|line| line.strip_prefix("Seccomp_filters:"))?;
        count.trim().parse::<u32>().ok()
    };
    Some(count_filters(pid)? > count_filters(ancestor_pid)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unsandboxed_process_shares_every_namespace() {
        assert_eq!(list_shared_namespaces(std::process::id()).unwrap(), NAMESPACE_NAMES);
    }

    #[test]
    fn unsandboxed_process_has_no_own_seccomp_filter() {
        assert_eq!(has_own_seccomp_filter(std::process::id(), std::process::id()), Some(false));
    }

    #[test]
    fn hidden_process_has_no_observation() {
        assert_eq!(list_shared_namespaces(u32::MAX), None);
        assert_eq!(has_own_seccomp_filter(u32::MAX, std::process::id()), None);
    }
}
