//! Checks the optional external programs by running each in a sandbox, as a fetch would.

use std::path::Path;
use std::time::Duration;

use regex::Regex;

use super::check::{CheckState, DoctorCheck};
use super::packages::{PackageNames, build_install_command};
use crate::Profile;
use crate::fetch::build_ytdlp_spec;
use crate::sandbox::{self, SandboxProgram, SandboxSpec, find_program};

const FFMPEG_PACKAGE: PackageNames = ["ffmpeg", "ffmpeg-free", "ffmpeg"];
const TESSERACT_PACKAGE: PackageNames =
    ["tesseract-ocr", "tesseract", "tesseract tesseract-data-eng"];

const RUN_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_OUTPUT_BYTES: u64 = 1 << 20;

/// Asks git's HTTPS helper for its capabilities, which makes no request. Other commands ignore it.
const STDIN: &[u8] = b"capabilities\n\n";

struct ProgramSpec<'a> {
    name: &'static str,
    configured_path: Option<&'a Path>,
    purpose: &'static str,
    install_command: String,
    /// Each command's arguments, and a pattern that its standard output must match. The first
    /// command prints the version.
    commands: &'static [(&'static str, &'static str)],
}

pub async fn check_programs(profile: &Profile, is_sandbox_available: bool) -> Vec<DoctorCheck> {
    let Profile { github, youtube, pdf, .. } = profile;
    let specs = [
        ProgramSpec {
            name: "git",
            configured_path: github.git_path.as_deref(),
            purpose: "GitHub repositories",
            install_command: build_install_command(["git"; 3]),
            commands: &[
                ("--version", "^git version"),
                ("remote-https origin https://fumehood.invalid", "fetch"),
            ],
        },
        ProgramSpec {
            name: "ffmpeg",
            configured_path: youtube.ffmpeg_path.as_deref(),
            purpose: "frames of videos",
            install_command: build_install_command(FFMPEG_PACKAGE),
            commands: &[("-version", "^ffmpeg version")],
        },
        ProgramSpec {
            name: "tesseract",
            configured_path: Some(Path::new(&pdf.tesseract)),
            purpose: "scanned PDFs",
            install_command: build_install_command(TESSERACT_PACKAGE),
            commands: &[("--version", "^tesseract"), ("--list-langs", r"\n\w")],
        },
        ProgramSpec {
            name: "yt-dlp",
            configured_path: youtube.ytdlp_path.as_deref(),
            purpose: "YouTube",
            // A distribution's copy is usually too old for YouTube.
            install_command: "pipx install 'yt-dlp[default]'".into(),
            commands: &[("--version", r"^\d{4}\.")],
        },
    ];
    // yt-dlp uses these runtimes for YouTube's player script; most videos work without them.
    let runtimes = ["deno", "node"].into_iter().filter(|name| find_program(name).is_some());
    let runtime_specs =
        runtimes.filter(|_| build_ytdlp_spec(profile).is_ok()).map(|name| ProgramSpec {
            name,
            configured_path: None,
            purpose: "some YouTube videos",
            install_command: format!("Put the official {name} binary first on PATH"),
            commands: &[("--version", r"\d")],
        });
    let mut checks = Vec::new();
    for spec in specs.into_iter().chain(runtime_specs) {
        checks.push(check_program(spec, profile, is_sandbox_available).await);
    }
    checks
}

async fn check_program(
    spec: ProgramSpec<'_>,
    profile: &Profile,
    is_sandbox_available: bool,
) -> DoctorCheck {
    let ProgramSpec { name, purpose, install_command, .. } = spec;
    let configured_path = spec.configured_path.unwrap_or(name.as_ref());
    let Some(path) = find_program(configured_path) else {
        if configured_path == name {
            return DoctorCheck::new(name, CheckState::Missing, format!("needed for {purpose}"))
                .with_fix(install_command);
        }
        let detail = format!("{} is not an executable", configured_path.display());
        return DoctorCheck::new(name, CheckState::Missing, detail)
            .with_fix("Correct or remove the setting that names it");
    };
    if !is_sandbox_available {
        let detail = format!("{} cannot be tested without a sandbox", path.display());
        return DoctorCheck::new(name, CheckState::Missing, detail);
    }
    let sandbox_spec = match name {
        "yt-dlp" => build_ytdlp_spec(profile).map_err(|error| error.message),
        _ => Ok(SandboxSpec::new(SandboxProgram::Tool(path.clone()), &profile.limits)),
    };
    let (path, result) =
        (path.display(), async { run_commands(sandbox_spec?, spec.commands).await }.await);
    match result {
        Ok(version) => {
            DoctorCheck::new(name, CheckState::Ok, format!("{path} ({version}), for {purpose}"))
        }
        Err(cause) => {
            let detail = format!("{path}, for {purpose}, does not run in the sandbox: {cause}");
            DoctorCheck::new(name, CheckState::Failed, detail).with_fix(format!(
                "Use a current build that needs no files outside /usr, not a Snap or a wrapper \
                 script:\n{install_command}"
            ))
        }
    }
}

/// Returns the version that the first of `commands` prints, or why one failed. The program has
/// received no untrusted input, so its messages may be shown.
async fn run_commands(
    sandbox_spec: SandboxSpec,
    commands: &[(&str, &str)],
) -> Result<String, String> {
    let mut version = None;
    for (arguments, pattern) in commands {
        let mut sandbox_spec = sandbox_spec.clone();
        sandbox_spec.args.extend(arguments.split(' ').map(String::from));
        let run = tokio::time::timeout(
            RUN_TIMEOUT,
            sandbox::run_program(&sandbox_spec, STDIN, MAX_OUTPUT_BYTES, drop),
        );
        let output = (run.await)
            .map_err(|_| format!("`{arguments}` timed out after {} s", RUN_TIMEOUT.as_secs()))?
            .map_err(|error| error.message)?;
        let stdout = String::from_utf8_lossy(&output.untrusted_stdout);
        if output.exit_code != 0 {
            let last_line = output.untrusted_stderr.trim().lines().last().unwrap_or("no message");
            return Err(format!(
                "`{arguments}` exited with status {} ({last_line})",
                output.exit_code
            ));
        }
        if !Regex::new(pattern).is_ok_and(|pattern| pattern.is_match(&stdout)) {
            return Err(format!(
                "`{arguments}` printed unexpected output ({:.100})",
                stdout.trim()
            ));
        }
        let mut words = stdout.split_whitespace();
        let version_number =
            words.find(|word| word.contains(|character: char| character.is_ascii_digit()));
        version = version.or(version_number.map(String::from));
    }
    Ok(version.unwrap_or_default())
}
