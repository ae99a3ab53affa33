//! The test network's certificate authority.

use std::sync::Arc;

use rcgen::{
    BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, CustomExtension, DnType,
    ExtendedKeyUsagePurpose, IsCa, KeyPair, KeyUsagePurpose, date_time_ymd,
};
use rustls::ServerConfig;
use rustls::pki_types::PrivatePkcs8KeyDer;

use super::{MockResponse, MockServer, RequestHandler, TestNetwork};

const AUTHORITY_INFO_ACCESS_OID: &[u64] = &[1, 3, 6, 1, 5, 5, 7, 1, 1];
/// `id-ad-caIssuers`, DER-encoded.
const CA_ISSUERS_OID: &[u8] = b"\x06\x08\x2b\x06\x01\x05\x05\x07\x30\x02";

impl TestNetwork {
    /// Starts a public HTTPS site that omits its intermediate certificates. Each certificate names
    /// its issuer's URL on `ca.{name}`, whose server is returned second.
    pub fn start_site_without_intermediates(
        &self,
        name: &str,
        options: ChainOptions,
        handler: impl RequestHandler,
    ) -> (MockServer, MockServer) {
        let issuer_host = format!("ca.{name}");
        let get_issuer_url = |index: usize| format!("http://{issuer_host}/{index}");
        let untrusted_params = build_ca_params("Untrusted root");
        let untrusted_root = TestCertificateAuthority(
            CertifiedIssuer::self_signed(untrusted_params, KeyPair::generate().unwrap()).unwrap(),
        );
        let root =
            if options.is_root_untrusted { &untrusted_root } else { &self.certificate_authority };
        let mut intermediates: Vec<TestCertificateAuthority> = Vec::new();
        for index in 1..=2 {
            let mut params = build_ca_params(&format!("Intermediate {index}"));
            params.custom_extensions.push(build_aia_extension(&get_issuer_url(index - 1)));
            let parent = intermediates.last().unwrap_or(root);
            let issuer =
                CertifiedIssuer::signed_by(params, KeyPair::generate().unwrap(), &parent.0);
            intermediates.push(TestCertificateAuthority(issuer.unwrap()));
        }
        let files: Vec<_> = [root]
            .into_iter()
            .chain(&intermediates)
            .map(|issuer| issuer.0.der().to_vec())
            .collect();
        let issuer_ip = if options.is_issuer_private {
            self.allocate_private_ip()
        } else {
            self.allocate_public_ip()
        };
        let issuer_server =
            self.start_site_at(&issuer_host, issuer_ip, CertificateKind::Valid, move |request| {
                let index: usize = request.path[1..].parse().unwrap();
                MockResponse::bytes("application/pkix-cert", files[index].clone())
            });
        let extensions = vec![build_aia_extension(&get_issuer_url(2))];
        let leaf_kind = options.leaf_kind.unwrap_or(CertificateKind::Valid);
        let config = intermediates[1].issue_server_config(name, leaf_kind, extensions);
        (self.start_tls_site(name, config, handler), issuer_server)
    }

    /// Starts a public HTTPS site with a self-signed CA certificate, as `openssl req -x509` makes
    /// one, and makes that certificate the contents of `ca_file`.
    pub fn start_self_signed_site(&self, name: &str, handler: impl RequestHandler) -> MockServer {
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let key = KeyPair::generate().unwrap();
        let certificate = params.self_signed(&key).unwrap();
        std::fs::write(self.ca_file(), certificate.pem()).unwrap();
        self.start_tls_site(name, build_server_config(&certificate, &key), handler)
    }

    fn start_tls_site(
        &self,
        name: &str,
        config: Arc<ServerConfig>,
        handler: impl RequestHandler,
    ) -> MockServer {
        let server = MockServer::new(name, self.allocate_public_ip(), handler);
        self.set_dns_records(name, &[server.ip]);
        server.listen(443, Some(config));
        server
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub struct ChainOptions {
    pub leaf_kind: Option<CertificateKind>,
    pub is_root_untrusted: bool,
    pub is_issuer_private: bool,
}

fn build_ca_params(common_name: &str) -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    params
}

/// `issuer_url` must be short enough for one-byte DER lengths.
fn build_aia_extension(issuer_url: &str) -> CustomExtension {
    let encode = |tag: u8, value: &[u8]| [&[tag, value.len() as u8], value].concat();
    let description = [CA_ISSUERS_OID, &encode(0x86, issuer_url.as_bytes())].concat();
    let content = encode(0x30, &encode(0x30, &description));
    CustomExtension::from_oid_content(AUTHORITY_INFO_ACCESS_OID, content)
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum CertificateKind {
    Valid,
    SelfSigned,
    WrongName,
    Expired,
}

pub struct TestCertificateAuthority(CertifiedIssuer<'static, KeyPair>);

impl TestCertificateAuthority {
    pub fn new() -> Self {
        let params = build_ca_params("Test network CA");
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn to_pem(&self) -> String {
        self.0.pem()
    }

    pub fn issue_default_server_config(
        &self,
        name: &str,
        cert: CertificateKind,
    ) -> Arc<ServerConfig> {
        self.issue_server_config(name, cert, Vec::new())
    }

    fn issue_server_config(
        &self,
        name: &str,
        cert: CertificateKind,
        extensions: Vec<CustomExtension>,
    ) -> Arc<ServerConfig> {
        let name = if cert == CertificateKind::WrongName { "another.example" } else { name };
        let mut params = CertificateParams::new([name.to_owned()]).unwrap();
        params.distinguished_name.push(DnType::CommonName, name);
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        params.custom_extensions = extensions;
        if cert == CertificateKind::Expired {
            params.not_after = date_time_ymd(2020, 1, 1);
        }
        let key = KeyPair::generate().unwrap();
        let certificate = match cert {
            CertificateKind::SelfSigned => params.self_signed(&key),
            _ => params.signed_by(&key, &self.0),
        };
        build_server_config(&certificate.unwrap(), &key)
    }
}

fn build_server_config(certificate: &Certificate, key: &KeyPair) -> Arc<ServerConfig> {
    let chain = vec![certificate.der().clone()];
    let config =
        ServerConfig::builder_with_provider(rustls::crypto::aws_lc_rs::default_provider().into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(chain, PrivatePkcs8KeyDer::from(key.serialize_der()).into());
    Arc::new(config.unwrap())
}
