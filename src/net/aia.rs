//! Completes a certificate chain that lacks an intermediate, as browsers do: from the issuer URL in
//! the certificate's Authority Information Access extension (RFC 5280, section 4.2.2.1).
//!
//! A downloaded certificate is only a candidate for path building, never a trust anchor.

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use lru::LruCache;
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{CertificateError, DigitallySignedStruct, OtherError, SignatureScheme};
use url::Url;
use x509_cert::certificate::{CertificateInner, Raw};
use x509_cert::der::Decode;
use x509_cert::der::oid::db::rfc5280::ID_AD_CA_ISSUERS;
use x509_cert::ext::pkix::AuthorityInfoAccessSyntax;
use x509_cert::ext::pkix::name::GeneralName;

/// The maximum number of issuer URLs that are used for one chain.
pub(super) const MAX_ISSUER_URLS: usize = 5;

const CACHE_CAPACITY: NonZeroUsize = NonZeroUsize::new(64).unwrap();

/// The handshake error that asks the caller to download this URL and to connect again.
#[derive(Debug, thiserror::Error)]
#[error("the certificate chain lacks an issuer")]
struct MissingIssuer(Url);

#[derive(Debug)]
pub(super) struct AiaVerifier {
    inner: Arc<WebPkiServerVerifier>,
    issuers: Mutex<LruCache<Url, Vec<CertificateDer<'static>>>>,
}

impl AiaVerifier {
    pub fn new(inner: Arc<WebPkiServerVerifier>) -> Self {
        Self { inner, issuers: Mutex::new(LruCache::new(CACHE_CAPACITY)) }
    }

    /// Caches the `certificates` served by `url`. If there are none, the verifier tries the next
    /// URL.
    pub fn insert_issuers(&self, url: Url, certificates: Vec<CertificateDer<'static>>) {
        self.lock_issuers().put(url, certificates);
    }

    /// Evicts `url` from the cache, so that the next handshake that needs it downloads it again.
    pub fn remove_issuers(&self, url: &Url) {
        self.lock_issuers().pop(url);
    }

    fn lock_issuers(&self) -> MutexGuard<'_, LruCache<Url, Vec<CertificateDer<'static>>>> {
        self.issuers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Returns the URL to download if `error` is [`AiaVerifier`]'s request for one.
pub(super) fn get_missing_issuer_url(error: &rustls::Error) -> Option<Url> {
    let rustls::Error::InvalidCertificate(CertificateError::Other(OtherError(other))) = error
    else {
        return None;
    };
    other.downcast_ref::<MissingIssuer>().map(|missing_issuer| missing_issuer.0.clone())
}

/// Returns the issuer URLs in `certificate`. Like browsers, it accepts only `http` URLs.
fn parse_issuer_urls(certificate: &CertificateDer<'_>) -> Vec<Url> {
    let extension = CertificateInner::<Raw>::from_der(certificate).ok().and_then(|parsed| {
        parsed.tbs_certificate().get_extension::<AuthorityInfoAccessSyntax>().ok().flatten()
    });
    (extension.into_iter().flat_map(|(_, extension)| extension.0))
        .filter(|description| description.access_method == ID_AD_CA_ISSUERS)
        .filter_map(|description| match description.access_location {
            GeneralName::UniformResourceIdentifier(uri) => Url::parse(uri.as_str()).ok(),
            _ => None,
        })
        .filter(|url| url.scheme() == "http")
        .collect()
}

impl ServerCertVerifier for AiaVerifier {
    fn verify_server_cert(
        &self,
        end_entity: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        server_name: &ServerName<'_>,
        ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let (mut candidates, mut used_urls) = (intermediates.to_vec(), Vec::new());
        loop {
            let result = self.inner.verify_server_cert(
                end_entity,
                &candidates,
                server_name,
                ocsp_response,
                now,
            );
            let lacks_issuer = matches!(
                result,
                Err(rustls::Error::InvalidCertificate(CertificateError::UnknownIssuer))
            );
            if !lacks_issuer || used_urls.len() == MAX_ISSUER_URLS {
                return result;
            }
            // The last certificate is nearest to the gap in the chain.
            let next_url = (candidates.iter().rev().chain([end_entity]))
                .flat_map(parse_issuer_urls)
                .find(|url| !used_urls.contains(url));
            let Some(url) = next_url else { return result };
            let Some(issuers) = self.lock_issuers().get(&url).cloned() else {
                return Err(
                    CertificateError::Other(OtherError(Arc::new(MissingIssuer(url)))).into()
                );
            };
            candidates.extend(issuers);
            used_urls.push(url);
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.inner.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        self.inner.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.inner.supported_verify_schemes()
    }
}
