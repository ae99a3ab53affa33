//! Builds the command that installs a package on this distribution.

use crate::sandbox::find_program;

/// A package's names for apt, dnf and pacman, in that order.
pub type PackageNames = [&'static str; 3];

pub const BROWSER_PACKAGE: PackageNames =
    ["chromium-headless-shell", "chromium-headless", "chromium"];

const PACKAGE_MANAGERS: [(&str, &str); 3] =
    [("apt-get", "install"), ("dnf", "install"), ("pacman", "-S --needed")];

/// Ubuntu packages Chromium only as a Snap.
const UBUNTU_CHROME_INSTALL_COMMANDS: &str = "\
curl -fsSLO https://dl.google.com/linux/direct/google-chrome-stable_current_amd64.deb
sudo apt-get install ./google-chrome-stable_current_amd64.deb";

pub fn build_install_command(package: PackageNames) -> String {
    let os_release = std::fs::read_to_string("/etc/os-release").unwrap_or_default();
    if package == BROWSER_PACKAGE && os_release.contains("UBUNTU_CODENAME") {
        return match std::env::consts::ARCH {
            "x86_64" => UBUNTU_CHROME_INSTALL_COMMANDS.into(),
            _ => "npx playwright install --with-deps --only-shell chromium".into(),
        };
    }
    match PACKAGE_MANAGERS
        .iter()
        .zip(package)
        .find(|((manager, _), _)| find_program(manager).is_some())
    {
        Some(((manager, subcommand), name)) => format!("sudo {manager} {subcommand} {name}"),
        None => format!("Install your distribution's package for {}", package[2]),
    }
}
