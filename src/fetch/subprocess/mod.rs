//! Runs git, yt-dlp and ffmpeg in a sandbox, with the sandbox's proxy and a CA bundle.

mod python;

use std::path::Path;
use std::time::Duration;

use url::Url;

use crate::config::Limits;
use crate::net::{self, EgressProxy, NetworkPermit, NetworkReport};
use crate::sandbox::{
    self, HOME_DIRECTORY, PROXY_ADDRESS, SandboxOutput, SandboxProgram, SandboxSpec,
};
use crate::{Error, ErrorCode, Profile, Result};

pub use python::build_script_spec;

const CA_BUNDLE_FILE_NAME: &str = "authorities.pem";

/// The output and proxy state of a process that has exited.
pub struct CompletedProcess {
    pub output: SandboxOutput,
    proxy: Option<EgressProxy>,
}

impl CompletedProcess {
    /// Returns the error, if any, with which the proxy failed to connect to the host of `url`.
    pub fn get_connection_error(&self, url: &Url) -> Option<Error> {
        self.proxy.as_ref()?.get_failure(url)
    }

    pub fn get_network_report(&self) -> NetworkReport {
        self.proxy.as_ref().map(EgressProxy::get_report).unwrap_or_default()
    }
}

/// Returns the sandbox spec for the installed `program`, without arguments.
pub fn build_spec(program: &Path, limits: &Limits) -> SandboxSpec {
    SandboxSpec::new(SandboxProgram::Tool(program.into()), limits)
}

/// Returns the URL of the proxy as seen from inside a sandbox.
pub fn get_proxy_url() -> String {
    format!("http://{PROXY_ADDRESS}")
}

/// Enables the proxy in `spec`, and returns the sandbox path of a bundle of the CA certificates
/// that the HTTP client trusts. The caller must pass both to the program through its own options.
pub fn enable_network(spec: &mut SandboxSpec, profile: &Profile) -> Result<String> {
    spec.has_network = true;
    spec.files
        .push((CA_BUNDLE_FILE_NAME.into(), net::build_ca_bundle_pem(&profile.network)?.into()));
    Ok(format!("{HOME_DIRECTORY}/{CA_BUNDLE_FILE_NAME}"))
}

/// Runs `spec` with `args` appended to its arguments and `input` on standard input.
pub async fn run_program(
    spec: &SandboxSpec,
    args: &[&str],
    input: &[u8],
    permit: &NetworkPermit,
) -> Result<CompletedProcess> {
    let mut spec = spec.clone();
    spec.args.extend(args.iter().map(|&arg| arg.to_owned()));
    let (max_output_bytes, mut proxy) = (Limits::megabytes_to_bytes(spec.limits.document_mb), None);
    let output = sandbox::run_program(&spec, input, max_output_bytes, |socket| {
        proxy = Some(permit.start_proxy(socket))
    })
    .await?;
    Ok(CompletedProcess { output, proxy })
}

/// Cancels `future`, and any sandbox that it owns, after `timeout`. The error message names
/// `limits.<setting_name>`.
pub async fn run_with_timeout<T>(
    timeout: Duration,
    setting_name: &str,
    future: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::time::timeout(timeout, future).await.map_err(|_| {
        let seconds = timeout.as_secs_f64();
        let message =
            format!("timed out after {seconds:.1} s; retry, or raise `limits.{setting_name}`");
        Error::new(ErrorCode::Timeout, message)
    })?
}

/// Adds the traffic in `report` to `total`.
pub fn merge_network_report(total: &mut NetworkReport, report: NetworkReport) {
    total.connection_count += report.connection_count;
    total.transferred_bytes += report.transferred_bytes;
    total.denied_count += report.denied_count;
    total.is_over_limit |= report.is_over_limit;
    for denied_connection in report.denied_hosts {
        if !total.denied_hosts.contains(&denied_connection) {
            total.denied_hosts.push(denied_connection);
        }
    }
}
