//! Tests host configurations, and what `doctor` reports for each.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use crate::support::network;
use crate::support::network::{
    CertificateKind, MockResponse, MockServer, TestNetwork, bind_mount, kernel,
};
use serde_json::Value;

fn start_scripted_site(net: &TestNetwork) -> MockServer {
    net.start_site("example.com", |_| {
        MockResponse::html("<script>document.write('Number ', 6 * 7)</script>")
    })
}

fn build_fetch_command(mut fumehood: Command) -> Command {
    fumehood.args(["fetch", "--json", "https://example.com"]);
    fumehood
}

fn build_doctor_command(net: &TestNetwork) -> Command {
    let mut command = net.fumehood_command();
    command.args(["doctor", "--json"]);
    command
}

#[track_caller]
fn parse_json_output(output: Output, expected_status: i32) -> Value {
    assert_eq!(output.status.code(), Some(expected_status), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

/// Returns the check called `name` in the `doctor` report, as JSON text.
fn find_check(report: &Value, name: &str) -> String {
    let matching_check =
        report["checks"].as_array().unwrap().iter().find(|check| check["name"] == name);
    matching_check.unwrap_or_else(|| panic!("no {name} in {report}")).to_string()
}

#[track_caller]
fn assert_page_fetched(output: Output) -> Value {
    let result = parse_json_output(output, 0);
    assert!(result["body"]["content"].as_str().unwrap().contains("Number 42"), "{result}");
    assert_eq!(result["isolation"]["chromiumSandbox"], true);
    result
}

fn write_executable(path: &Path, text: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, text).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

/// Bind-mounts the preferred browser's directory at `destination`, and hides all installed
/// browsers.
fn relocate_browser(net: &TestNetwork, destination: &Path) -> PathBuf {
    let empty_directory = net.temp_directory().join("empty");
    fs::create_dir(&empty_directory).unwrap();
    let locate_browser = || fumehood::internal::browser::find_browser(&net.load_profile().page);
    let preferred_browser = locate_browser().unwrap();
    fs::create_dir_all(destination).unwrap();
    bind_mount(preferred_browser.parent().unwrap(), destination);
    while let Ok(browser_path) = locate_browser() {
        bind_mount(&empty_directory, browser_path.parent().unwrap());
    }
    destination.join(preferred_browser.file_name().unwrap())
}

#[test]
fn unprivileged_user_gets_every_isolation_layer() {
    network::run_isolated(|net| {
        start_scripted_site(net);
        assert_page_fetched(
            build_fetch_command(net.unprivileged_fumehood_command()).output().unwrap(),
        );
        let report = parse_json_output(
            net.unprivileged_fumehood_command().args(["doctor", "--json"]).output().unwrap(),
            0,
        );
        for layer in ["namespaces", "landlock", "seccomp"] {
            assert!(find_check(&report, layer).contains("denied: "), "{report}");
        }
        assert_eq!(report["isolation"]["chromiumSandbox"], true);
    });
}

/// Each row: a system call, the flags with which it fails, its errno, and the expected cause.
const MISSING_LAYERS: [(libc::c_long, Option<i32>, i32, &str); 7] = [
    (libc::SYS_clone, Some(libc::CLONE_NEWUSER), libc::EPERM, "user namespaces"),
    // As on Ubuntu 24.04: the namespace is created, and the next step is denied.
    (libc::SYS_mount, None, libc::EACCES, "mounts"),
    (libc::SYS_landlock_create_ruleset, None, libc::ENOSYS, "Landlock"),
    (libc::SYS_landlock_create_ruleset, None, libc::EOPNOTSUPP, "Landlock"),
    (libc::SYS_landlock_restrict_self, None, libc::EPERM, "Landlock"),
    (libc::SYS_seccomp, None, libc::EINVAL, "seccomp"),
    // The call reports success but installs nothing, which only the parent's observation detects.
    (libc::SYS_seccomp, None, 0, "did not install the seccomp filter"),
];

#[test]
fn missing_isolation_layer_fails_fetch_with_its_cause() {
    network::run_isolated(|net| {
        let site = start_scripted_site(net);
        for (syscall, flags, errno, cause) in MISSING_LAYERS {
            let result = parse_json_output(
                kernel::run_with_failing_syscall(
                    syscall,
                    flags,
                    errno,
                    &mut build_fetch_command(net.fumehood_command()),
                ),
                4,
            );
            assert_eq!(result["error"]["code"], "sandbox_unavailable");
            assert!(result["error"]["message"].as_str().unwrap().contains(cause), "{result}");
        }
        assert_eq!(site.connection_count(), 0);
        let unused_syscall = libc::SYS_reboot;
        assert_page_fetched(kernel::run_with_failing_syscall(
            unused_syscall,
            None,
            libc::EPERM,
            &mut build_fetch_command(net.fumehood_command()),
        ));
    });
}

#[test]
fn doctor_reports_missing_isolation_layer() {
    network::run_isolated(|net| {
        for (syscall, flags, errno, cause) in MISSING_LAYERS {
            let check_text = find_check(
                &parse_json_output(
                    kernel::run_with_failing_syscall(
                        syscall,
                        flags,
                        errno,
                        &mut build_doctor_command(net),
                    ),
                    4,
                ),
                "cell",
            );
            assert!(check_text.contains(cause) && check_text.contains("\"fix\""), "{check_text}");
            assert_eq!(check_text.contains("wsl --update"), cause == "Landlock", "{check_text}");
        }
    });
}

#[test]
fn doctor_passes_under_each_older_landlock_abi() {
    network::run_isolated(|net| {
        let kernel_abi = parse_json_output(build_doctor_command(net).output().unwrap(), 0)["isolation"]["landlockAbi"].as_u64();
        for abi in 1..=kernel_abi.unwrap().min(6) as u32 {
            let report = parse_json_output(
                kernel::run_with_landlock_abi(abi, &mut build_doctor_command(net)),
                0,
            );
            assert_eq!(report["isolation"]["landlockAbi"], abi);
            let check_text = find_check(&report, "landlock");
            assert!(check_text.contains("denied: list the root directory"), "{check_text}");
            assert_eq!(check_text.contains("listen on a port"), abi >= 4, "{check_text}");
        }
    });
}

#[test]
fn doctor_prints_profile_when_apparmor_restricts_namespaces() {
    network::run_isolated(|net| {
        let sysctl = net.temp_directory().join("sysctl");
        write_executable(&sysctl.join("apparmor_restrict_unprivileged_userns"), "1\n");
        bind_mount(&sysctl, "/proc/sys/kernel".as_ref());
        let output = kernel::run_with_failing_syscall(
            libc::SYS_mount,
            None,
            libc::EACCES,
            &mut build_doctor_command(net),
        );
        let check_text = find_check(&parse_json_output(output, 4), "cell");
        assert!(
            check_text.contains("AppArmor restricts") && check_text.contains("apparmor_parser"),
            "{check_text}"
        );

        let profile =
            net.fumehood_command().args(["doctor", "--apparmor"]).output().unwrap().stdout;
        let profile = String::from_utf8(profile).unwrap();
        let executable = fs::canonicalize(env!("CARGO_BIN_EXE_fumehood")).unwrap();
        assert!(
            profile.contains(&format!("{executable:?} flags=(unconfined) {{\n  userns,")),
            "{profile}"
        );
    });
}

#[test]
fn discovery_prefers_wrapped_browser_to_snap_or_windows_browser() {
    network::run_isolated(|net| {
        start_scripted_site(net);
        let browser_path =
            relocate_browser(net, &net.temp_directory().join("store/abc-unwrapped/libexec"));
        let bin_directory = net.temp_directory().join("bin");
        let run_with_path = |mut command: Command| {
            command.env("PATH", format!("{}:/usr/bin", bin_directory.display())).output().unwrap()
        };
        assert!(
            find_check(&parse_json_output(run_with_path(build_doctor_command(net)), 4), "browser")
                .contains("no Chromium was found")
        );

        write_executable(&bin_directory.join("chrome.exe"), "MZ");
        assert!(
            find_check(&parse_json_output(run_with_path(build_doctor_command(net)), 4), "browser")
                .contains("Windows Chrome")
        );

        fs::copy("/usr/bin/true", bin_directory.join("snap")).unwrap();
        symlink("snap", bin_directory.join("chromium")).unwrap();
        write_executable(
            &bin_directory.join("chromium-browser"),
            "#!/bin/sh\nexec /snap/bin/chromium \"$@\"\n",
        );
        let message = parse_json_output(
            run_with_path(build_fetch_command(net.fumehood_command())),
            4,
        )["error"]["message"]
            .to_string();
        assert!(message.contains("Snap") && message.contains("install it"), "{message}");

        let inner_wrapper = net.temp_directory().join("store/def/bin/.chrome-wrapped");
        write_executable(
            &inner_wrapper,
            &format!("#!/bin/sh\nexec -a \"$0\" {browser_path:?} \"$@\"\n"),
        );
        write_executable(
            &bin_directory.join("google-chrome"),
            &format!("#!/bin/sh\nexec {inner_wrapper:?} \"$@\"\n"),
        );
        assert_page_fetched(run_with_path(build_fetch_command(net.fumehood_command())));
    });
}

#[test]
fn discovery_selects_newest_playwright_browser() {
    network::run_isolated(|net| {
        start_scripted_site(net);
        let browser_path = relocate_browser(net, &net.temp_directory().join("real"));
        let cache = net.home_directory().join(".cache/ms-playwright");
        let get_build_directory =
            |revision: u32| cache.join(format!("chromium_headless_shell-{revision}/chrome-linux"));
        for revision in [999, 1200] {
            fs::create_dir_all(get_build_directory(revision)).unwrap();
        }
        fs::copy("/usr/bin/true", get_build_directory(999).join("headless_shell")).unwrap();
        for entry in fs::read_dir(browser_path.parent().unwrap()).unwrap().flatten() {
            let name = if entry.path() == browser_path {
                "headless_shell".into()
            } else {
                entry.file_name()
            };
            let mount_point = get_build_directory(1200).join(name);
            if entry.path().is_dir() {
                fs::create_dir(&mount_point)
            } else {
                fs::write(&mount_point, "")
            }
            .unwrap();
            bind_mount(&entry.path(), &mount_point);
        }
        assert_page_fetched(build_fetch_command(net.fumehood_command()).output().unwrap());
    });
}

#[test]
fn doctor_reports_malformed_proxy_without_credentials() {
    network::run_isolated(|net| {
        let output = build_doctor_command(net)
            .args(["--set", "network.proxy=ftp://me:secret@a"])
            .output()
            .unwrap();
        let report = parse_json_output(output, 2);
        assert!(find_check(&report, "upstream proxy").contains("socks5://HOST:PORT"));
        assert!(!report.to_string().contains("secret"));
    });
}

#[test]
fn doctor_reports_missing_cjk_fonts() {
    network::run_isolated(|net| {
        let report = parse_json_output(build_doctor_command(net).output().unwrap(), 0);
        assert!(find_check(&report, "CJK fonts").contains(r#""state":"ok""#));

        let latin_font =
            net.build_command("fc-list").args([":charset=61", "-f", "%{file}\n"]).output().unwrap();
        let latin_font = String::from_utf8(latin_font.stdout).unwrap();
        let latin_font =
            latin_font.lines().find(|file| file.contains("Liberation") || file.contains("DejaVu"));
        let font_directory = net.temp_directory().join("fonts");
        fs::create_dir(&font_directory).unwrap();
        fs::copy(latin_font.unwrap(), font_directory.join("latin.ttf")).unwrap();
        bind_mount(&font_directory, "/usr/share/fonts".as_ref());
        let check_text = find_check(
            &parse_json_output(build_doctor_command(net).output().unwrap(), 0),
            "CJK fonts",
        );
        assert!(check_text.contains("missing") && check_text.contains("cjk"), "{check_text}");
    });
}

#[test]
fn doctor_uses_network_only_with_online_flag() {
    network::run_isolated(|net| {
        let response_body = r#"{"results": [{"url": "https://example.com/", "title": "A"}]}"#;
        let engine =
            net.start_site("search.example.com", move |_| MockResponse::json(response_body));
        net.add_settings("search.engines = ['searxng', 'tavily']\nyoutube.ffmpeg_path = '/absent'");
        net.add_settings(&format!("endpoints.searxng = '{}'", engine.url("")));
        let report = parse_json_output(build_doctor_command(net).output().unwrap(), 0);
        assert!(find_check(&report, "ffmpeg").contains("/absent is not an executable"));
        assert_eq!((engine.connection_count(), net.queried_names().len()), (0, 0));

        let report =
            parse_json_output(build_doctor_command(net).arg("--online").output().unwrap(), 0);
        assert!(find_check(&report, "searxng").contains("returned results"), "{report}");
        assert!(find_check(&report, "tavily").contains("not configured"), "{report}");
    });
}

#[test]
fn discovery_rejects_browser_directly_in_home_directory() {
    network::run_isolated(|net| {
        start_scripted_site(net);
        let browser_path = relocate_browser(net, &net.temp_directory().join("real"));
        let browser_directory = browser_path.parent().unwrap();
        let opt_directory = net.temp_directory().join("opt/chromium-120");
        fs::create_dir_all(&opt_directory).unwrap();
        bind_mount(opt_directory.parent().unwrap(), "/opt".as_ref());
        bind_mount(browser_directory, "/opt/chromium-120".as_ref());
        assert_page_fetched(build_fetch_command(net.fumehood_command()).output().unwrap());

        let result = parse_json_output(
            build_fetch_command(net.fumehood_command())
                .env("HOME", "/opt/chromium-120")
                .output()
                .unwrap(),
            4,
        );
        assert!(result["error"]["message"].to_string().contains("your home"), "{result}");
    });
}

fn hide_certutil(net: &TestNetwork) {
    let empty_file = net.temp_directory().join("not-executable");
    fs::write(&empty_file, "").unwrap();
    while let Some(certutil) = fumehood::internal::sandbox::find_program("certutil") {
        bind_mount(&empty_file, &certutil);
    }
}

#[test]
fn added_ca_is_trusted_without_certutil() {
    network::run_isolated(|net| {
        start_scripted_site(net);
        hide_certutil(net);
        assert_page_fetched(
            build_fetch_command(net.unprivileged_fumehood_command()).output().unwrap(),
        );
        let ca_check = find_check(
            &parse_json_output(build_doctor_command(net).output().unwrap(), 0),
            "authorities",
        );
        assert!(ca_check.contains(r#""state":"ok""#), "{ca_check}");
    });
}

#[test]
fn rejected_ca_fails_only_pages_without_another_trusted_ca() {
    network::run_isolated(|net| {
        start_scripted_site(net);
        net.start_site_at(
            "other.example",
            net.allocate_public_ip(),
            CertificateKind::SelfSigned,
            |_| MockResponse::html("Hi"),
        );
        let malformed_pem = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
        let valid_pem = fs::read_to_string(net.ca_file()).unwrap();
        fs::write(net.ca_file(), format!("{malformed_pem}{valid_pem}")).unwrap();
        assert_page_fetched(build_fetch_command(net.fumehood_command()).output().unwrap());
        let output =
            net.fumehood_command().args(["fetch", "--json", "other.example"]).output().unwrap();
        assert!(
            parse_json_output(output, 1)["error"]
                .to_string()
                .contains("rejected one of your added")
        );
        assert!(
            find_check(
                &parse_json_output(build_doctor_command(net).output().unwrap(), 2),
                "authorities"
            )
            .contains("rejected")
        );
    });
}

#[test]
fn doctor_fails_programs_that_run_only_outside_the_sandbox() {
    network::run_isolated(|net| {
        let settings = [
            ("git", "github.git_path"),
            ("ffmpeg", "youtube.ffmpeg_path"),
            ("tesseract", "pdf.tesseract"),
            ("yt-dlp", "youtube.ytdlp_path"),
        ];
        let report = parse_json_output(build_doctor_command(net).output().unwrap(), 0);
        for (name, key) in settings {
            assert!(find_check(&report, name).contains(r#""state":"ok""#), "{report}");
            let [wrapper, target] =
                ["bin", "libexec"].map(|path| net.home_directory().join(path).join(name));
            write_executable(&target, &format!("#!/bin/sh\nexec {name} \"$@\"\n"));
            write_executable(&wrapper, &format!("#!/bin/sh\nexec {target:?} \"$@\"\n"));
            net.add_settings(&format!("{key} = {wrapper:?}"));
        }
        let report = parse_json_output(build_doctor_command(net).output().unwrap(), 0);
        for (name, _) in settings {
            let result = find_check(&report, name);
            assert!(result.contains(r#""state":"failed""#) && result.contains("127"), "{result}");
        }
    });
}

#[test]
fn doctor_lists_name_servers_in_order() {
    network::run_isolated(|net| {
        net.set_resolv_conf("nameserver 10.8.0.1\nnameserver 127.0.0.53\n");
        let report = parse_json_output(build_doctor_command(net).output().unwrap(), 0);
        assert!(
            find_check(&report, "name servers").contains("10.8.0.1, then 127.0.0.53"),
            "{report}"
        );
    });
}
