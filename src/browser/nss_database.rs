//! Builds the NSS database from which Chromium reads additional CA certificates.

use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use crate::sandbox::{
    self, HOME_DIRECTORY, NSS_UNAVAILABLE, Sandbox, SandboxOutput, SandboxProgram, SandboxSpec,
    find_program,
};
use crate::{Error, ErrorCode, Profile, Result, net};

const DATABASE_DIRECTORY: &str = ".pki/nssdb";
const MAX_DATABASE_BYTES: u64 = 16 << 20;
const MAX_OUTPUT_BYTES: u64 = 1 << 16;

const DATABASE_FILES: [&str; 2] = ["cert9.db", "key4.db"];

/// The files of an NSS database, by their paths in the browser's home directory.
pub type NssDatabase = Vec<(PathBuf, Vec<u8>)>;

/// Returns empty files, which `write_database` must fill before the browser navigates.
pub fn create_empty_database() -> NssDatabase {
    DATABASE_FILES.map(|name| (PathBuf::from(DATABASE_DIRECTORY).join(name), Vec::new())).into()
}

pub fn write_database(sandbox: &Sandbox, database: &NssDatabase) -> Result<()> {
    let write_result =
        database.iter().try_for_each(|(path, bytes)| sandbox.tmpfs.write(path, bytes));
    write_result.map_err(|cause| {
        let message = format!("the browser could not be given your certificate authorities: {cause}; raise `limits.cell_scratch_mb`");
        Error::new(ErrorCode::Io, message)
    })
}

/// Why the latest import left out a CA certificate. Only a page that needs that certificate fails.
static IMPORT_ERROR: Mutex<Option<&str>> = Mutex::new(None);

const NO_IMPORTER_MESSAGE: &str = "the browser was not given your added certificate authorities, because \
    neither libnss3.so nor `certutil` could be run; install `certutil` (Debian: `libnss3-tools`)";
const REJECTED_CERTIFICATE_MESSAGE: &str = "the browser rejected one of your added certificate authorities; \
    check `network.ca_file` and SSL_CERT_FILE with `openssl storeutl -certs -noout FILE`";

/// Returns the cause and remedy if the browser lacks one of the added CA certificates.
pub fn get_ca_import_error() -> Option<&'static str> {
    *IMPORT_ERROR.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Returns no files if there are no additional certificates, or if none could be imported.
pub async fn build_database(profile: &Profile) -> Result<NssDatabase> {
    let certificates = net::load_extra_ca_certificates(&profile.network)?;
    if certificates.is_empty() {
        return Ok(Vec::new());
    }
    let mut spec = SandboxSpec::new(SandboxProgram::NssWorker, &profile.limits);
    for (index, certificate) in certificates.iter().enumerate() {
        spec.args.push(format!("added-{index}"));
        spec.files.push((spec.args[index].as_str().into(), certificate.to_vec()));
    }
    let output = run_importer(spec).await?;
    let read_file = |name: &str| {
        let bytes = output.tmpfs.read(name, MAX_DATABASE_BYTES).ok()?;
        Some((PathBuf::from(DATABASE_DIRECTORY).join(name), bytes))
    };
    let database: Option<NssDatabase> = DATABASE_FILES.into_iter().map(read_file).collect();
    *IMPORT_ERROR.lock().unwrap_or_else(PoisonError::into_inner) =
        match (&database, output.exit_code) {
            (None, _) | (_, NSS_UNAVAILABLE) => Some(NO_IMPORTER_MESSAGE),
            (Some(_), 0) => None,
            (Some(_), _) => Some(REJECTED_CERTIFICATE_MESSAGE),
        };
    Ok(database.unwrap_or_default())
}

/// Runs the NSS worker, or `certutil` where libnss3 is not on the loader's path, as on NixOS.
async fn run_importer(mut spec: SandboxSpec) -> Result<SandboxOutput> {
    let output = sandbox::run_program(&spec, &[], MAX_OUTPUT_BYTES, drop).await?;
    let (NSS_UNAVAILABLE, Some(certutil)) = (output.exit_code, find_program("certutil")) else {
        return Ok(output);
    };
    let commands = spec.args.iter().map(|name| format!("-A -n {name} -t C,, -i {name}\n"));
    spec.files.push(("batch".into(), commands.collect::<String>().into()));
    spec.program = SandboxProgram::Tool(certutil);
    spec.args =
        ["-B", "-d", &format!("sql:{HOME_DIRECTORY}"), "-i", "batch"].map(String::from).into();
    sandbox::run_program(&spec, &[], MAX_OUTPUT_BYTES, drop).await
}
