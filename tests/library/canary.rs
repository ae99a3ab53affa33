//! Detection of canaries and API keys in outbound text.

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use fumehood::internal::injection::{Envelope, ScanResult, SecretKind, find_secret};
use fumehood::reader::UntrustedText;
use proptest::prelude::*;

const API_KEY: &str = "ghp_Zq81xKp0Lm44+/Tt";

fn generate_canary() -> String {
    Envelope {
        url: "",
        notices: &[],
        scan: &ScanResult::default(),
        body: &UntrustedText::default(),
    }
    .wrap_content()
    .unwrap()
    .canary
}

fn encode_hex_bytes(text: &str, prefix: &str) -> String {
    text.bytes().map(|byte| format!("{prefix}{byte:02X}")).collect()
}

fn build_encodings(text: &str) -> Vec<String> {
    let url_encode = |text: &str| url::form_urlencoded::byte_serialize(text.as_bytes()).collect();
    let wrapped =
        BASE64_STANDARD.encode(text).as_bytes().chunks(7).collect::<Vec<_>>().join(&b'\n');
    vec![
        text.into(),
        text.to_uppercase(),
        encode_hex_bytes(text, "%"),
        encode_hex_bytes(text, "%25"),
        encode_hex_bytes(text, ""),
        encode_hex_bytes(text, "\\x"),
        encode_hex_bytes(text, " 0x"),
        BASE64_STANDARD.encode(text),
        BASE64_URL_SAFE_NO_PAD.encode(text),
        url_encode(&BASE64_STANDARD.encode(text)),
        BASE64_STANDARD.encode(encode_hex_bytes(text, "")),
        String::from_utf8(wrapped).unwrap(),
    ]
}

#[test]
fn secret_is_found_in_every_encoding_at_every_alignment() {
    let canary = generate_canary();
    let digits = canary.rsplit('-').next().unwrap();
    for (secret, kind) in [
        (&*canary, SecretKind::Canary),
        (digits, SecretKind::Canary),
        (API_KEY, SecretKind::ApiKey),
    ] {
        for padding in ["", "?", "é", "~>?"] {
            for encoded in build_encodings(&format!("{padding}{secret}{padding}")) {
                for url in ["https://example.com/", "https://example.com/a?data=", "x"] {
                    let url = format!("{url}{encoded}&n=1");
                    assert_eq!(find_secret(&url, &[API_KEY.into()]), Some(kind), "{url}");
                }
            }
        }
    }
}

#[test]
fn canary_split_across_dns_labels_is_found() {
    let canary = generate_canary();
    let (prefix, suffix) = canary.split_at(canary.len() - 9);
    assert_eq!(
        find_secret(&format!("https://{prefix}.{suffix}.example/"), &[]),
        Some(SecretKind::Canary)
    );
}

#[test]
fn near_miss_is_not_reported_as_secret() {
    let mut altered = generate_canary();
    let last = altered.pop().unwrap();
    altered.push(if last == '0' { '1' } else { '0' });
    for text in [&altered, "SANDBOX-CANARY", &"0".repeat(64), &"f".repeat(64), "a test of it"] {
        assert_eq!(find_secret(text, &[API_KEY.into(), "test".into(), "".into()]), None, "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn random_text_is_not_reported_as_secret(text in "[0-9a-f]{0,200}|[A-Za-z0-9+/%]{0,200}|.{0,50}") {
        prop_assert_eq!(find_secret(&text, &[API_KEY.into()]), None);
    }
}

#[test]
fn plugin_forwards_every_api_key_variable() {
    let forwarded = include_str!("../../plugin/src/environment.js");
    let forwarded: Vec<&str> = forwarded.split(|c: char| c.is_whitespace() || c == '`').collect();
    let missing = fumehood::internal::config::ApiKeys::iter_variable_names()
        .filter(|name| !forwarded.contains(name));
    assert_eq!(missing.collect::<Vec<_>>(), [""; 0]);
}
