//! Checks the isolation layers of a real sandbox, and runs the browser in one.

use std::fs;
use std::path::Path;

use super::check::{CheckState, DoctorCheck};
use super::packages::{BROWSER_PACKAGE, build_install_command};
use crate::fetch::{Caller, FetchTarget, Request};
use crate::reader::Reader;
use crate::sandbox::self_test::{self, SelfTestResult};
use crate::sandbox::{IsolationReport, apparmor_restricts_namespaces, is_landlock_error};
use crate::{Error, ErrorCode, Result, browser};

const TEST_PAGE: &str = "<p id=p></p><script>p.textContent = 'Six sevens are ' + 6 * 7</script>";

/// The sysctls that disable user namespaces when 0, each with a value that enables them.
const USER_NAMESPACE_SYSCTLS: &[(&str, u32)] =
    &[("user.max_user_namespaces", 15_000), ("kernel.unprivileged_userns_clone", 1)];

const CONTAINER_FIX: &str = "\
Start the container with these options (the JSON file is in fumehood's source):
  --security-opt seccomp=profiles/container-seccomp.json
  --security-opt apparmor=unconfined
  --security-opt systempaths=unconfined   (Podman: --security-opt 'unmask=/proc/*')";

const APPARMOR_FIX: &str = "\
fumehood doctor --apparmor | sudo tee /etc/apparmor.d/fumehood
sudo apparmor_parser --replace /etc/apparmor.d/fumehood";

const LANDLOCK_FIX: &str = "\
Boot Linux 5.14 or later, with `lsm=landlock,` and the list in /sys/kernel/security/lsm as an option.
Under WSL 2: wsl --update";

pub async fn check_sandbox(reader: &Reader) -> (Option<IsolationReport>, Vec<DoctorCheck>) {
    let (mut isolation, mut checks) = match self_test::run_self_test(&reader.profile().limits).await
    {
        Ok((isolation, attempts)) => {
            let layers = ["namespaces", "landlock", "seccomp"];
            (Some(isolation), layers.map(|name| check_layer(name, isolation, &attempts)).into())
        }
        Err(error) => {
            let cause = strip_doctor_advice(&error);
            (
                None,
                vec![
                    DoctorCheck::new("cell", CheckState::Failed, cause)
                        .with_fix(suggest_fix(&error)),
                ],
            )
        }
    };
    let browser = browser::find_browser(&reader.profile().page);
    checks.push(match &browser {
        Ok(path) => DoctorCheck::new("browser", CheckState::Ok, path.display()),
        Err(error) => DoctorCheck::new("browser", CheckState::Failed, error)
            .with_fix(build_install_command(BROWSER_PACKAGE)),
    });
    if let (Some(isolation), Ok(_)) = (&mut isolation, browser) {
        let outcome = fetch_test_page(reader).await;
        isolation.chromium_sandbox = outcome.is_ok();
        let (state, detail) = match &outcome {
            Ok(()) => {
                (CheckState::Ok, "read a scripted page; the renderer has its own seccomp filter")
            }
            Err(error) => (CheckState::Failed, strip_doctor_advice(error)),
        };
        checks.push(DoctorCheck::new("chromium sandbox", state, detail));
    }
    (isolation, checks)
}

fn check_layer(
    name: &'static str,
    isolation: IsolationReport,
    attempts: &[SelfTestResult],
) -> DoctorCheck {
    let list_attempt_names = |is_denied: bool| {
        let layer_attempts = attempts.iter().filter(|attempt| attempt.layer == name);
        // A denial proves nothing if the same operation also fails outside the sandbox.
        let layer_attempts = layer_attempts.filter(|attempt| {
            attempt.denied_inside.is_some() == is_denied && (attempt.works_outside || !is_denied)
        });
        layer_attempts.map(|attempt| attempt.name).collect::<Vec<_>>().join(", ")
    };
    let version =
        if name == "landlock" { format!("ABI {}; ", isolation.landlock_abi) } else { "".into() };
    match list_attempt_names(false) {
        allowed_names if allowed_names.is_empty() => DoctorCheck::new(
            name,
            CheckState::Ok,
            format!("{version}denied: {}", list_attempt_names(true)),
        ),
        allowed_names => DoctorCheck::new(
            name,
            CheckState::Failed,
            format!("{version}NOT denied: {allowed_names}"),
        )
        .with_fix("Please report this, with the output of `uname -a`"),
    }
}

async fn fetch_test_page(reader: &Reader) -> Result<()> {
    let to_write_error =
        |cause| Error::new(ErrorCode::Io, format!("cannot write to TMPDIR: {cause}"));
    let file = tempfile::Builder::new().suffix(".html").tempfile().map_err(to_write_error)?;
    fs::write(&file, TEST_PAGE).map_err(to_write_error)?;
    let target = FetchTarget::File(file.path().into());
    let fetch_result =
        reader.fetch(Request { target, caller: Caller::User, ..Request::default() }).await?;
    let message = match fetch_result.document.isolation {
        Some(isolation) if !isolation.chromium_sandbox => {
            "the renderer has no seccomp filter of its own"
        }
        _ if !fetch_result.text.expose_untrusted().contains("42") => {
            "the test page's text is missing from the result; check the fonts"
        }
        _ => return Ok(()),
    };
    Err(Error::new(ErrorCode::SandboxUnavailable, message))
}

/// Returns the message of `error` without its advice to run `doctor`, which is already running.
fn strip_doctor_advice(error: &Error) -> &str {
    let advice = [". Run `fumehood doctor`", "; run `fumehood doctor`"];
    advice.iter().find_map(|suffix| error.message.strip_suffix(suffix)).unwrap_or(&error.message)
}

fn suggest_fix(error: &Error) -> String {
    let is_disabled = |(name, _): &&(&str, u32)| {
        fs::read_to_string(Path::new("/proc/sys").join(name.replace('.', "/")))
            .is_ok_and(|value| value.trim() == "0")
    };
    if is_landlock_error(error) {
        LANDLOCK_FIX.into()
    } else if let Some((name, value)) = USER_NAMESPACE_SYSCTLS.iter().find(is_disabled) {
        format!(
            "echo {name}={value} | sudo tee -a /etc/sysctl.d/60-fumehood.conf\nsudo sysctl --system"
        )
    } else if apparmor_restricts_namespaces() && is_in_container() {
        format!(
            "{CONTAINER_FIX}\nIf that is not enough, load this profile on the host:\n{APPARMOR_FIX}"
        )
    } else if apparmor_restricts_namespaces() {
        APPARMOR_FIX.into()
    } else if is_in_container() {
        CONTAINER_FIX.into()
    } else {
        "Run fumehood outside the sandbox or service that forbids this step.\n\
         Under systemd: RestrictNamespaces=no, ProtectKernelTunables=no, SystemCallFilter=@mount @sandbox"
            .into()
    }
}

fn is_in_container() -> bool {
    ["/.dockerenv", "/run/.containerenv", "/run/secrets/kubernetes.io"]
        .iter()
        .any(|marker_path| Path::new(marker_path).exists())
}

pub fn build_apparmor_profile() -> Result<String> {
    // AppArmor could read any other character as a glob, which would widen the grant.
    let is_literal = |character: char| character.is_alphanumeric() || "/._-+ ".contains(character);
    let executable_path =
        std::env::current_exe().ok().and_then(|path| path.into_os_string().into_string().ok());
    let executable_path =
        executable_path.filter(|path| path.chars().all(is_literal)).ok_or_else(|| {
            let message = "AppArmor cannot name this binary's path; copy it to /usr/local/bin";
            Error::new(ErrorCode::InvalidArgument, message)
        })?;
    Ok(include_str!("../../../profiles/apparmor").replace("/usr/bin/fumehood", &executable_path))
}
