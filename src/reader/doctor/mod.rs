//! Tests the installation: the sandbox, the network settings and the optional dependencies.

mod check;
mod environment;
mod packages;
mod programs;
mod sandbox;

use super::Reader;
use crate::Result;
use crate::sandbox::IsolationReport;

pub use check::{CheckState, DoctorCheck};
pub use sandbox::build_apparmor_profile;

/// The results of all checks, grouped by what a failure prevents.
pub struct Diagnosis {
    /// `None` if no sandbox could be created.
    pub isolation: Option<IsolationReport>,
    pub network_checks: Vec<DoctorCheck>,
    /// A failure here prevents every fetch.
    pub sandbox_checks: Vec<DoctorCheck>,
    /// Fonts, external programs and search engines.
    pub optional_checks: Vec<DoctorCheck>,
}

impl Reader {
    /// Runs every check. Makes no connection unless `is_online`, which sends one query to each
    /// enabled search engine.
    pub(crate) async fn diagnose_installation(&self, is_online: bool) -> Result<Diagnosis> {
        let (isolation, sandbox_checks) = sandbox::check_sandbox(self).await;
        let network_checks = environment::check_network(self).into();
        let mut optional_checks =
            environment::check_optional_dependencies(self.profile(), isolation.is_some()).await;
        if is_online {
            optional_checks.extend(environment::check_search_engines(self).await?);
        }
        Ok(Diagnosis { isolation, network_checks, sandbox_checks, optional_checks })
    }
}
