//! TLS to the database, with libpq's levels of checking.

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{
    WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme};
use std::sync::Arc;
use tokio_postgres_rustls::MakeRustlsConnect;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Verify {
    Nothing,
    Issuer,
    IssuerAndHost,
}

/// Paths of PEM files.
#[derive(Default)]
pub struct Files {
    pub roots: Option<String>,
    pub certificate: Option<String>,
    pub key: Option<String>,
}

fn read<T: PemObject>(path: &str) -> Result<Vec<T>, String> {
    let text = std::fs::read_to_string(path).map_err(|error| format!("{path}: {error}"))?;
    let items = T::pem_slice_iter(text.trim_start_matches('\u{feff}').as_bytes())
        .collect::<Result<Vec<_>, _>>();
    items
        .ok()
        .filter(|items| !items.is_empty())
        .ok_or_else(|| format!("{path} is not a PEM file of the right kind"))
}

pub fn connector(verify: Verify, files: &Files) -> Result<MakeRustlsConnect, String> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(match files.roots.as_deref() {
        _ if verify == Verify::Nothing => Vec::new(),
        None | Some("system") if verify == Verify::Issuer => {
            return Err("anybody can have a certificate from a public issuer; use verify-full, or give sslrootcert".into());
        }
        None | Some("system") => rustls_native_certs::load_native_certs().certs,
        Some(path) => read(path)?,
    });
    let provider = Arc::new(aws_lc_rs::default_provider());
    let algorithms = provider.signature_verification_algorithms;
    let builder =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions();
    let builder = builder.map_err(|error| error.to_string())?;
    let builder = match verify {
        Verify::IssuerAndHost => builder.with_root_certificates(roots),
        _ => {
            let verifier =
                AnyHost { roots: (verify == Verify::Issuer).then_some(roots), algorithms };
            builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier))
        }
    };
    let config = match (&files.certificate, &files.key) {
        (None, None) => builder.with_no_client_auth(),
        (Some(certificate), Some(key)) => {
            let key = read::<PrivateKeyDer>(key)?.remove(0);
            builder
                .with_client_auth_cert(read(certificate)?, key)
                .map_err(|error| error.to_string())?
        }
        _ => return Err("sslcert and sslkey go together".into()),
    };
    Ok(MakeRustlsConnect::new(config))
}

/// Takes a certificate for any host: from these issuers, or from any.
#[derive(Debug)]
struct AnyHost {
    roots: Option<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyHost {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if let Some(roots) = &self.roots {
            verify_server_cert_signed_by_trust_anchor(
                &leaf.try_into()?,
                roots,
                chain,
                now,
                self.algorithms.all,
            )?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
