//! Loads the trusted CA certificates and builds the TLS client configuration.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fs};

use base64::prelude::{BASE64_STANDARD, Engine};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, Der, TrustAnchor};
use rustls::{ClientConfig, RootCertStore};

use crate::config::NetworkConfig;
use crate::{Error, ErrorCode, Result};

type CertificateList = Vec<CertificateDer<'static>>;

/// The directories in which an administrator adds CA certificates to the trust store: Debian and
/// Alpine; Arch; Fedora; openSUSE.
const TRUST_ANCHOR_DIRECTORIES: &[&str] = &[
    "/usr/local/share/ca-certificates",
    "/etc/ca-certificates/trust-source/anchors",
    "/etc/pki/ca-trust/source/anchors",
    "/etc/pki/trust/anchors",
];

/// Returns the CA certificates that a browser needs in addition to its built-in public roots: those
/// in `network.ca_file`, those added to the system trust store, and those only in `SSL_CERT_FILE`.
pub fn load_extra_ca_certificates(network: &NetworkConfig) -> Result<CertificateList> {
    let mut certificates = match &network.ca_file {
        Some(file) => load_configured_ca_file(file, "`network.ca_file`")?,
        None => Vec::new(),
    };
    let anchor_certificates: CertificateList = TRUST_ANCHOR_DIRECTORIES
        .iter()
        .flat_map(list_files_recursively)
        .flat_map(|file| read_certificates(&file))
        .flatten()
        .collect();
    let environment_certificates =
        match env::var_os("SSL_CERT_FILE").filter(|file| !file.is_empty()) {
            Some(file) => load_configured_ca_file(file.as_ref(), "SSL_CERT_FILE")?,
            None => Vec::new(),
        };
    if !anchor_certificates.is_empty() || !environment_certificates.is_empty() {
        let system_certificates = load_system_ca_certificates();
        // A file in an anchor directory is trusted only once it is in the system trust store too.
        certificates.extend(
            anchor_certificates
                .into_iter()
                .filter(|certificate| system_certificates.contains(certificate)),
        );
        certificates.extend(
            environment_certificates
                .into_iter()
                .filter(|certificate| !system_certificates.contains(certificate)),
        );
    }
    Ok(certificates)
}

/// Returns all trusted CA certificates as a PEM bundle, for git, yt-dlp and ffmpeg.
pub fn build_ca_bundle_pem(network: &NetworkConfig) -> Result<String> {
    let mut pem = String::new();
    for certificate in load_all_ca_certificates(network)? {
        pem += "-----BEGIN CERTIFICATE-----\n";
        pem.extend(certificate.chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n"));
        pem += "-----END CERTIFICATE-----\n";
    }
    Ok(pem)
}

pub(super) fn build_verifier(network: &NetworkConfig) -> Result<Arc<WebPkiServerVerifier>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(load_all_ca_certificates(network)?);
    if roots.is_empty() {
        // The builder rejects an empty store, but plain HTTP must work on a machine without one.
        // This anchor has no name and no key, so it verifies nothing.
        roots.roots.push(TrustAnchor {
            subject: Der::from_slice(&[]),
            subject_public_key_info: Der::from_slice(&[]),
            name_constraints: None,
        });
    }
    let builder = WebPkiServerVerifier::builder_with_provider(roots.into(), build_provider());
    builder.build().map_err(build_setup_error)
}

pub(super) fn build_config(verifier: Arc<dyn ServerCertVerifier>) -> Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(build_provider())
        .with_safe_default_protocol_versions()
        .map_err(build_setup_error)?;
    Ok(builder.dangerous().with_custom_certificate_verifier(verifier).with_no_client_auth())
}

fn build_provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::aws_lc_rs::default_provider())
}

fn build_setup_error(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::Tls, format!("TLS could not be set up: {cause}"))
}

fn load_all_ca_certificates(network: &NetworkConfig) -> Result<CertificateList> {
    Ok([load_system_ca_certificates(), load_extra_ca_certificates(network)?].concat())
}

/// Does not use `load_native_certs`, for which `SSL_CERT_FILE` replaces the system trust store.
fn load_system_ca_certificates() -> CertificateList {
    let mut certificates: CertificateList = openssl_probe::candidate_cert_dirs()
        .flat_map(|directory| {
            rustls_native_certs::load_certs_from_paths(None, Some(directory)).certs
        })
        .collect();
    // One directory may be a symbolic link to another.
    certificates.sort_unstable_by(|left, right| left.cmp(right));
    certificates.dedup();
    certificates
}

fn load_configured_ca_file(file: &Path, source: &str) -> Result<CertificateList> {
    let format_message = |cause| format!("{source}: {} {cause}", file.display());
    read_certificates(file)
        .map_err(|cause| Error::new(ErrorCode::InvalidSettings, format_message(cause)))
}

fn read_certificates(file: &Path) -> std::result::Result<CertificateList, String> {
    parse_certificates(fs::read(file).map_err(|cause| format!("cannot be read: {cause}"))?)
}

/// Parses PEM, or a single DER certificate, as Windows exports and issuer URLs serve.
pub(super) fn parse_certificates(bytes: Vec<u8>) -> std::result::Result<CertificateList, String> {
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let lines: Vec<_> = text.split(['\r', '\n']).map(str::trim).collect();
    let certificates: std::result::Result<CertificateList, _> =
        CertificateDer::pem_slice_iter(lines.join("\n").as_bytes()).collect();
    let der_certificate = CertificateDer::from(bytes);
    match certificates {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        _ if RootCertStore::empty().add(der_certificate.clone()).is_ok() => {
            Ok(vec![der_certificate])
        }
        _ => {
            Err("contains no certificate, or a malformed one; export it again as PEM or DER".into())
        }
    }
}

fn list_files_recursively(directory: impl AsRef<Path>) -> Vec<PathBuf> {
    let list_entry = |entry: fs::DirEntry| match entry.file_type() {
        Ok(file_type) if file_type.is_dir() => list_files_recursively(entry.path()),
        _ => vec![entry.path()],
    };
    fs::read_dir(directory).into_iter().flatten().flatten().flat_map(list_entry).collect()
}
