//! Loading, merging and validating settings.

use fumehood::{ErrorCode, Profile, Result};

fn load_profile(
    user_config: impl AsRef<[u8]>,
    profile: Option<&str>,
    overrides: &[&str],
) -> Result<Profile> {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("config.toml");
    std::fs::write(&file, user_config).unwrap();
    let overrides: Vec<_> = overrides.iter().map(|text| text.to_string()).collect();
    Profile::load_with_user_file(Some(&file), profile, &overrides)
}

fn to_strings(rules: &[impl ToString]) -> Vec<String> {
    rules.iter().map(ToString::to_string).collect()
}

#[test]
fn later_layers_override_earlier_ones() {
    let user_config = "[network]\noffline = false\n[limits]\nredirects = 3";
    let profile = load_profile(user_config, Some("Offline"), &["limits.page_seconds=5"]).unwrap();
    assert!(profile.network.offline);
    assert_eq!((profile.limits.redirects, profile.limits.page_seconds), (3, 5.0));
}

#[test]
fn deny_domains_accumulates_across_layers() {
    let user_config = "[network]\ndeny_domains = ['a.example']";
    let overrides = ["network.deny_domains=b.example, c.example"];
    let profile = load_profile(user_config, Some("Offline"), &overrides).unwrap();
    assert_eq!(to_strings(&profile.network.deny_domains), ["a.example", "b.example", "c.example"]);
}

#[test]
fn load_accepts_common_text_encodings() {
    let text = "[limits]\nredirects = 3\n";
    let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file_bytes in [format!("\u{feff}{}", text.replace('\n', " \r\n\r\n")).into_bytes(), utf16] {
        assert_eq!(load_profile(file_bytes, None, &[]).unwrap().limits.redirects, 3);
    }
}

#[test]
fn load_normalizes_host_rules() {
    let assignment =
        "network.allow_private= Wiki.LAN.:8080 ,http://localhost:3000/,.corp.example,[::1]:80";
    let rules = load_profile("", None, &[assignment]).unwrap().network.allow_private;
    assert_eq!(
        to_strings(&rules),
        ["wiki.lan:8080", "localhost:3000", ".corp.example", "[::1]:80"]
    );
}

#[test]
fn load_error_includes_remedy() {
    for (text, remedy) in [
        ("[network]\nalow_private = []", "did you mean `network.allow_private`"),
        ("[page]\ndeny_domains = []", "did you mean `network.deny_domains`"),
        ("[endpoints]\nsearx = 'http://a'", "did you mean `endpoints.searxng`"),
        ("[endpoints]\nsearxng = 'localhost:8080'", "must start with http://"),
        ("[limits]\npage_seconds = nan", "`limits.page_seconds` must be from"),
        ("[limits]\ncell_scratch_mb = 0", "`limits.cell_scratch_mb` must be from 1"),
        ("[limits]\nredirects = 'many'", "limits.redirects"),
        ("[network]\ndeny_domains = ['example.com/path']", "is not a host"),
        ("[network]\nca_file = 'missing.pem'", "there is no file"),
        ("[network]\nproxy = http://me:secret@proxy", "line 2 is not valid TOML"),
    ] {
        let error = load_profile(text, None, &[]).unwrap_err();
        assert_eq!(error.code, ErrorCode::InvalidSettings);
        assert!(error.message.contains(remedy) && !error.message.contains("secret"), "{error}");
    }
    assert!(
        load_profile("", Some("stricter"), &[]).unwrap_err().message.contains("default, strict")
    );
}

#[test]
fn every_path_setting_expands_home() {
    let expected = std::env::home_dir().unwrap().join("a/b");
    for key in [
        "page.browser",
        "pdf.tesseract",
        "youtube.ytdlp_path",
        "youtube.ffmpeg_path",
        "github.git_path",
        "github.clone_dir",
        "audit.dir",
        "mcp.token_file",
    ] {
        let assignment = format!("{key} = '~/a/b'");
        for profile in
            [load_profile(&assignment, None, &[]), load_profile("", None, &[&assignment])]
        {
            let settings = serde_json::to_value(profile.unwrap()).unwrap();
            let (section, name) = key.split_once('.').unwrap();
            assert_eq!(settings[section][name].as_str(), expected.to_str(), "{key}");
        }
    }
    assert_eq!(
        load_profile("pdf.tesseract = 'ocr'", None, &[]).unwrap().pdf.tesseract.as_os_str(),
        "ocr"
    );
}
