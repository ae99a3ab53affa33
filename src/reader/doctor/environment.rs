//! Checks the network settings and the optional dependencies: fonts, programs and search engines.

use std::path::PathBuf;
use std::time::Duration;

use super::check::{CheckState, DoctorCheck};
use super::packages::{PackageNames, build_install_command};
use super::programs::check_programs;
use crate::reader::Reader;
use crate::sandbox::{self, SandboxProgram, SandboxSpec, find_program};
use crate::search::HealthCheck;
use crate::{Profile, Result, browser, net};

/// The check's name, a character that the font must cover, and the package that provides it.
const FONTS: &[(&str, char, PackageNames)] = &[
    ("Latin fonts", 'a', ["fonts-liberation", "liberation-fonts", "ttf-liberation"]),
    ("CJK fonts", '汉', ["fonts-noto-cjk", "google-noto-sans-cjk-fonts", "noto-fonts-cjk"]),
];

/// Makes no DNS query or connection. Call it after a browser has started, which imports the CA
/// certificates.
pub fn check_network(reader: &Reader) -> [DoctorCheck; 3] {
    let servers: Vec<_> = net::list_name_servers().iter().map(ToString::to_string).collect();
    let detail = if servers.is_empty() {
        "none in /etc/resolv.conf".into()
    } else {
        servers.join(", then ")
    };
    let dns_check = DoctorCheck::new("name servers", CheckState::Ok, detail);
    let proxy = match reader.context.network_policy.get_upstream_proxy_address() {
        Ok(proxy) => {
            DoctorCheck::new("upstream proxy", CheckState::Ok, proxy.unwrap_or("none".into()))
        }
        Err(error) => DoctorCheck::new("upstream proxy", CheckState::Failed, error),
    };
    let create_ca_check = |state, detail| DoctorCheck::new("authorities", state, detail);
    let ca_check = match net::load_extra_ca_certificates(&reader.profile().network)
        .map(|certificates| certificates.len())
    {
        Ok(count) => match browser::get_ca_import_error() {
            Some(error) => create_ca_check(CheckState::Failed, error.into()),
            None => create_ca_check(
                CheckState::Ok,
                format!("the public CA certificates, and {count} added locally"),
            ),
        },
        Err(error) => create_ca_check(CheckState::Failed, error.message),
    };
    [dns_check, proxy, ca_check]
}

pub async fn check_optional_dependencies(
    profile: &Profile,
    is_sandbox_available: bool,
) -> Vec<DoctorCheck> {
    let mut checks = Vec::new();
    for &(name, sample_character, package) in FONTS.iter().filter(|_| is_sandbox_available) {
        checks.push(check_font(profile, name, sample_character, package).await);
    }
    checks.extend(check_programs(profile, is_sandbox_available).await);
    checks
}

pub async fn check_search_engines(reader: &Reader) -> Result<Vec<DoctorCheck>> {
    let create_engine_check = |HealthCheck { engine, error, detail }| {
        DoctorCheck::new(
            engine,
            if error.is_none() { CheckState::Ok } else { CheckState::Missing },
            detail,
        )
    };
    Ok(reader.searcher.check_engines().await?.into_iter().map(create_engine_check).collect())
}

/// Runs `fc-list` in a sandbox, where the fonts in the user's home directory are not visible.
async fn check_font(
    profile: &Profile,
    name: &'static str,
    sample_character: char,
    package: PackageNames,
) -> DoctorCheck {
    let Some(program) = find_program("fc-list") else {
        return DoctorCheck::new(
            name,
            CheckState::Missing,
            "fc-list is needed to list the installed fonts",
        )
        .with_fix(build_install_command(["fontconfig"; 3]));
    };
    match list_font_families(profile, program, sample_character)
        .await
        .unwrap_or_default()
        .lines()
        .min()
    {
        Some(family) => DoctorCheck::new(name, CheckState::Ok, family),
        None => DoctorCheck::new(
            name,
            CheckState::Missing,
            "none installed system-wide; such text is drawn as boxes",
        )
        .with_fix(build_install_command(package)),
    }
}

async fn list_font_families(
    profile: &Profile,
    fc_list: PathBuf,
    sample_character: char,
) -> Option<String> {
    let args = vec![
        format!(":charset={:x}", u32::from(sample_character)),
        "--format=%{family[0]}\\n".into(),
    ];
    let spec =
        SandboxSpec { args, ..SandboxSpec::new(SandboxProgram::Tool(fc_list), &profile.limits) };
    let listing = tokio::time::timeout(
        Duration::from_secs(60),
        sandbox::run_program(&spec, &[], 1 << 22, drop),
    );
    String::from_utf8(listing.await.ok()?.ok()?.untrusted_stdout).ok()
}
